#!/bin/sh
# usage: call_sites.sh FILE COUNT
# Prints the addresses of COUNT call instructions in FILE, picked and ordered by a fixed seed.
set -eu
objdump -d --no-show-raw-insn "$1" |
    awk 'BEGIN { srand(1) } $2 ~ /^(callq?|blr?)$/ { sub(":", "", $1); print rand(), "0x" $1 }' |
    sort -g | awk -v count="$2" 'NR <= count { print $2 }'
