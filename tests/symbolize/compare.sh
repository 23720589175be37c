#!/bin/sh
# usage: compare.sh SYMBOLIZE FILE [REFERENCE]
# Compares our frames at 5,000 call sites in FILE with llvm-symbolizer's, and fails unless 99.9% of
# the chains are equal in full. LLVM reads REFERENCE, for a layout that it does not support.
set -eu
symbolize=$1 file=$2 reference=${3:-$2}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$(dirname "$0")/call_sites.sh" "$file" "${SITES:-5000}" > "$work/sites"
"$symbolize" "$file" < "$work/sites" > "$work/ours"
# LLVM's demangler has its own style, and ours follows c++filt.
"${LLVM_SYMBOLIZER:-llvm-symbolizer-22}" --no-demangle -e "$reference" < "$work/sites" |
    c++filt > "$work/theirs"

awk -v work="$work" -v file="$file" '
function read_chain(path, chain,    line, is_name) {
    chain["names"] = chain["places"] = ""
    for (is_name = 1; (getline line < path) > 0 && line != ""; is_name = !is_name)
        chain[is_name ? "names" : "places"] = chain[is_name ? "names" : "places"] "\n      " line
}
{
    read_chain(work "/ours", ours)
    read_chain(work "/theirs", theirs)
    with_lines += ours["places"] ~ /:[1-9][0-9]*:[0-9]+$/
    part = ours["places"] != theirs["places"] ? "places" : "names"
    if (ours[part] == theirs[part])
        next
    differing[part]++
    if (++shown <= 3)
        print "  " $1 "\n    ours:" ours[part] "\n    LLVM:" theirs[part]
}
END {
    printf "%s: %d sites, %d with lines; %d differ in places, %d more in names\n",
        file, NR, with_lines, differing["places"], differing["names"]
    exit NR == 0 || (differing["places"] + differing["names"]) * 1000 > NR
}' "$work/sites"
