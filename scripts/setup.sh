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
    echo "Creating $venv"
    "${PYTHON:-python3}" -m venv "$venv"
fi
install() { bash "$root/scripts/quietly.sh" "$venv/bin/python" -m pip install "$@"; }

# The release that the tests and the published figures use. A torch that is already there stays.
if ! "$venv/bin/python" -m pip show torch &>/dev/null; then
    echo "Installing torch, which takes a few minutes"
    install torch==2.13.0
fi

echo "Installing dsi-pyro${1:+[$1]} and its dependencies into $venv"
if [ -n "${PACKAGE:-}" ]; then
    install "$PACKAGE"
else
    install --editable "$root${1:+[$1]}"
fi
