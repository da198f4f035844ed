#!/usr/bin/env bash
# Makes a Python for Linux on Arm in the folder $1, whose bin/python runs under QEMU.
# $2 and $3 are as for setup_wine.sh.
set -euo pipefail

rm -rf "$1"
CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.28 "$3" create --quiet --yes --override-channels -c conda-forge \
  --prefix "$1" python=3.11 lz4-c zstd

# As argv[0], this script becomes sys.executable. So a build's workers need no binfmt.
rm "$1/bin/python"
cat >"$1/bin/python" <<SCRIPT
#!/bin/sh
exec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$1/bin/python" "$1/bin/python3.11" "\$@"
SCRIPT
chmod +x "$1/bin/python"

"$2" "$(dirname "$0")/wheels.py" "$1/lib/python3.11/site-packages" aarch64
