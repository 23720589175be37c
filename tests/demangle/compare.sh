#!/bin/sh
# Usage: compare.sh DEMANGLER PERCENT FILE...
# Fails unless, in each file, PERCENT of the C++ names that c++filt understands come out the same.
# The others are left beside DEMANGLER in FILE.differences: mangled, c++filt's, ours.
set -eu
demangler=$1 percent=$2
shift 2
for file; do
    out=$(dirname "$demangler")/$(basename "$file")
    { nm -D "$file" || true; nm "$file" || true; } 2>/dev/null |
        awk '$NF ~ /^_Z/ { sub(/@.*/, "", $NF); print $NF }' | LC_ALL=C sort -u > "$out.names"
    c++filt --no-recurse-limit < "$out.names" > "$out.theirs"
    "$demangler" < "$out.names" > "$out.ours"
    : > "$out.differences"
    paste "$out.names" "$out.theirs" "$out.ours" |
        awk -F '\t' -v file="$(basename "$file")" -v percent="$percent" -v out="$out.differences" '
            $2 == $3 { equal++; next }
            $1 == $2 { only_ours++; next }
            { if ($1 == $3) refused++; else different++; print $1 "\n" $2 "\n" $3 "\n" > out }
            END {
                printf "%-24s %6d names: %6d equal, %3d only ours, %d refused, %d different\n",
                    file, NR, equal, only_ours, refused, different
                exit NR == 0 || equal * 100 < (NR - only_ours) * percent
            }'
done
