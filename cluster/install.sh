#!/usr/bin/env bash
# Sets up one Debian or Ubuntu machine of aws.yaml or machines.yaml, which have copied the code beside this script.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v java >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
  sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv default-jre-headless
fi
python3 -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("Raycipe needs python3 to be 3.11 to 3.13")'
python3 -m venv .venv
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable .

# The launcher reads this file before each of its commands.
line="export PATH=\"$PWD/.venv/bin:\$PATH\""
grep -qxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
