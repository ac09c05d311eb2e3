#!/usr/bin/env bash
# Install this checkout into a virtual environment, creating it if need be.
#
#     scripts/setup.sh [EXTRAS]        for example: scripts/setup.sh notebooks,test
#
# PYTHON picks the interpreter (python3). VENV picks the folder (.venv in the checkout).
# PACKAGE installs something else, such as a wheel, in place of the checkout.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${VENV:-$root/.venv}

if [ ! -x "$venv/bin/pip" ]; then
    "${PYTHON:-python3}" -c 'import sys; sys.version_info >= (3, 11) or sys.exit(
        "dsi-pyro needs Python 3.11 or newer: name one in the PYTHON variable")'
    "${PYTHON:-python3}" -m venv "$venv"
fi
pip() { "$venv/bin/python" -m pip --disable-pip-version-check "$@"; }

# The release that the tests and the published figures use. A torch that is already there stays.
pip show --quiet torch 2>/dev/null || pip install torch==2.13.0

if [ -n "${PACKAGE:-}" ]; then
    pip install --quiet "$PACKAGE"
else
    echo "Installing dsi-pyro and its dependencies into $venv"
    pip install --quiet --editable "$root${1:+[$1]}"
fi
