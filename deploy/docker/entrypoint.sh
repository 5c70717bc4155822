#!/bin/sh
# numba reads its cache only from a folder that it can write to, so the image's compiled code is copied to one.
set -eu
home=$(dirname "$0")
mkdir -p "$NUMBA_CACHE_DIR"
cp -R --no-preserve=mode "$home/compiled/." "$NUMBA_CACHE_DIR"
exec "$home/bin/mccmon" "$@"
