#!/usr/bin/env bash
# Makes conda-forge's Python in the folder $1. $2 and $3 are as for setup_wine.sh.
set -euo pipefail

rm -rf "$1"
"$3" create --quiet --yes --override-channels -c conda-forge --prefix "$1" python=3.11
"$2" "$(dirname "$0")/wheels.py" "$1/lib/python3.11/site-packages" x86_64
