#!/usr/bin/env bash
# Check that the last commit works outside the checkout: install it from a built wheel and from a git URL,
# with no extras, and run the demo from each.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export VENV=$scratch/venv

quietly() { bash "$root/scripts/quietly.sh" "$@"; }

check() {
    PACKAGE=$2 bash "$root/scripts/setup.sh"
    quietly "$VENV/bin/python" -m pip check
    "$VENV/bin/dsi-pyro" demo --out "$1"
    [ -n "$(ls -A "$1")" ]
    # The dependencies stay for the second install, since they take minutes.
    quietly "$VENV/bin/python" -m pip uninstall --yes dsi-pyro
    echo "The demo ran from the $1."
}

# A clone holds no untracked file that could hide a gap in the package. The wheel is built from the sdist.
git clone --quiet "$root" source
"${PYTHON:-python3}" -m venv builder
quietly builder/bin/python -m pip install build
quietly builder/bin/python -m build --outdir dist source

check wheel "$scratch"/dist/*.whl
check repository "git+file://$scratch/source"
