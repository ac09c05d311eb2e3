#!/usr/bin/env bash
# Set everything up, then fit the synthetic sample and write its slots and plots to DIR.
#
#     scripts/demo.sh [DIR [OPTION...]]        DIR is "demo" unless given
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

bash "$root/scripts/setup.sh"
exec "${VENV:-$root/.venv}/bin/dsi-pyro" demo --out "${1:-demo}" "${@:2}"
