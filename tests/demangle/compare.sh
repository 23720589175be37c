#!/bin/sh
# Usage: compare.sh PREFIX OURS THEIRS PERCENT FILE...
# OURS and THEIRS are commands that demangle lines. Fails unless they agree, in each file, on PERCENT
# of the names that match the pattern PREFIX and that THEIRS understands. The others are left in
# $RESULTS/FILE.differences: mangled, theirs, ours.
set -eu
prefix=$1 ours=$2 theirs=$3 percent=$4
shift 4
mkdir -p "$RESULTS"
echo "against $theirs"
for file; do
    out=$RESULTS/$(basename "$file")
    { nm -D "$file" || true; nm "$file" || true; } 2>/dev/null |
        awk -v prefix="^($prefix)" '$NF ~ prefix { sub(/@.*/, "", $NF); print $NF }' |
        LC_ALL=C sort -u > "$out.names"
    $theirs < "$out.names" > "$out.theirs"
    $ours < "$out.names" > "$out.ours"
    : > "$out.differences"
    paste "$out.names" "$out.theirs" "$out.ours" |
        awk -F '\t' -v file="$(basename "$file")" -v percent="$percent" -v out="$out.differences" '
            $2 == $3 { equal++; next }
            $1 == $2 { only_ours++; next }
            { if ($1 == $3) refused++; else different++; print $1 "\n" $2 "\n" $3 "\n" > out }
            END {
                printf "  %-24.24s %6d names: %6d equal, %3d only ours, %d refused, %d different\n",
                    file, NR, equal, only_ours, refused, different
                exit NR == 0 || equal * 100 < (NR - only_ours) * percent
            }'
done
