#!/bin/sh
# Installs this checkout, with every library pinned, into a virtual environment. Needs no Docker.
set -eu

if [ $# -ne 1 ]; then
    echo "usage: $0 FOLDER" >&2
    exit 2
fi
checkout=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)

"${PYTHON:-python3}" -m venv "$1"
"$1/bin/python" -m pip install --quiet --disable-pip-version-check \
    --constraint "$checkout/constraints.txt" "$checkout"
"$1/bin/valhalla" doctor
