#!/usr/bin/env bash
# Makes a Wine prefix in the folder $1, with Windows's Python and the wheels that the tests need.
# $2 is a Python whose versions of those wheels are taken. $3 is micromamba, mamba or conda.
set -euo pipefail
export WINEPREFIX=$1 WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=d'
# Not an ASCII path, as in many people's home folders.
python=$WINEPREFIX/drive_c/José

rm -rf "$WINEPREFIX"
wineboot --init
winecfg -v win10
rm "$WINEPREFIX/dosdevices/z:" # or Windows would see Linux's files, /proc among them

CONDA_SUBDIR=win-64 "$3" create --quiet --yes --override-channels -c conda-forge --prefix "$WINEPREFIX/conda" \
  python=3.11 lz4-c zstd
mv "$WINEPREFIX/conda" "$python"
rm -rf "$python/lib" # to Windows it has the name of Lib

"$2" "$(dirname "$0")/wheels.py" "$python/Lib/site-packages" win_amd64 colorama torch ziglang
