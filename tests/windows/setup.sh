#!/usr/bin/env bash
# Makes a Wine prefix in the folder $1, with Windows's Python and the wheels that aotc needs there.
# $2 is a Python that has aotc installed, whose versions are taken. $3 is micromamba, mamba or conda.
set -euo pipefail
export WINEPREFIX=$1 WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=d'
python=$WINEPREFIX/drive_c/python

rm -rf "$WINEPREFIX"
wineboot --init
winecfg -v win10
rm "$WINEPREFIX/dosdevices/z:" # or Windows would see Linux's files, /proc among them

CONDA_SUBDIR=win-64 "$3" create --quiet --yes --override-channels -c conda-forge --prefix "$python" python=3.12
# The first has the name of Lib to Windows, and the second aborts under Wine.
rm -rf "$python/lib" "$python/DLLs/_wmi.pyd"

# pip judges markers by this machine, so it must be told each wheel.
wanted='click|cuda-(bindings|pathfinder)|filelock|jinja2|lz4|markupsafe|msgspec|platformdirs|psutil|pycxxfilt'
wanted+='|pyelftools|rich|tomli|webencodings|zstandard|nvidia-(cuda-(cccl|crt|nvrtc|runtime)|nvfatbin|nvjitlink)'
mapfile -t wheels < <("$2" -m pip freeze | grep -iE "^($wanted)==")
"$2" -m pip install --quiet --no-compile --no-deps --only-binary=:all: --platform win_amd64 --python-version 3.12 \
  --target "$python/Lib/site-packages" colorama "${wheels[@]}"
