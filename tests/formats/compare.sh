#!/bin/sh
# Packs each file with the standard tools at many settings, and checks that we get it back.
# Usage: compare.sh EXPAND_PROGRAM FILE...
set -eu
expand=$1
shift
packed=$(mktemp)
trap 'rm -f "$packed"' EXIT

zlib() {
    "${PYTHON:-python3}" -c 'import sys, zlib
packer = zlib.compressobj(int(sys.argv[1]), strategy=getattr(zlib, sys.argv[2]))
sys.stdout.buffer.write(packer.compress(sys.stdin.buffer.read()) + packer.flush())' "$@"
}

count=0
for file; do
    for command in 'zlib 1 Z_FIXED' 'zlib 6 Z_DEFAULT_STRATEGY' 'zlib 6 Z_HUFFMAN_ONLY' \
        'zstd --fast=5' 'zstd -1' 'zstd -3' 'zstd -9 --long' 'zstd -17' \
        'xz -0 --check=sha256' 'xz -6' 'xz -1 -T2 --block-size=200000' \
        'xz --x86 --lzma2=preset=1' 'xz --arm64 --lzma2=preset=1'; do
        $command < "$file" > "$packed"
        "$expand" "${command%% *}" "$(wc -c < "$file")" < "$packed" | cmp -s - "$file" ||
            { echo "$file differs after $command"; exit 1; }
        count=$((count + 1))
    done
done
echo "formats: all $count streams expand to what was packed"
