#!/usr/bin/env bash
# Set everything up, then run the tests. Arguments go to pytest.
#
# Tests on the real corpora run when DSI_PYRO_CORPORA names their folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
python=${VENV:-$PWD/.venv}/bin/python

bash scripts/setup.sh test

if ! "$python" -m pip show en_core_web_sm &>/dev/null; then
    echo "Installing en_core_web_sm, for the tests of the linguistic extractor"
    if command -v micromamba >/dev/null; then
        # The pipeline is only data, so it needs none of conda's Python packages.
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        series=$("$python" -c 'from importlib.metadata import version; print(version("spacy").rsplit(".", 1)[0])')
        bash scripts/quietly.sh micromamba create --yes --no-deps --prefix "$scratch/env" \
            --override-channels --channel conda-forge "spacy-model-en_core_web_sm=$series"
        record=$(find "$scratch/env" -name 'en_core_web_sm-*.dist-info')
        cp -R "$record" "$(dirname "$record")/en_core_web_sm" \
            "$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
    else
        bash scripts/quietly.sh "$python" -m spacy download en_core_web_sm
    fi
fi

# One process on each core gets through small tensors sooner than one process with several threads.
OMP_NUM_THREADS=1 "$python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder "$@"
