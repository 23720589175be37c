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
# LLVM's demangler has its own style, and ours follows c++filt. We leave out symbol versions.
"${LLVM_SYMBOLIZER:-llvm-symbolizer-22}" --no-demangle -e "$reference" < "$work/sites" |
    sed 's/@@*[A-Z][A-Z_0-9.]*$//' | c++filt > "$work/theirs"

awk -v work="$work" -v file="$file" '
# Fills chain[1..n] with names and places in turn, and returns n.
function read_chain(path, chain,    n, line) {
    split("", chain)
    while ((getline line < path) > 0 && line != "")
        chain[++n] = line
    return n
}
function compare_chains(count,    i, verdict) {
    verdict = "equal"
    for (i = 1; i <= count; i++) {
        if (ours[i] == theirs[i])
            continue
        # LLVM reads no symbols from a separate debug file. c++filt does not know all new names.
        if (i % 2 == 1 && (theirs[i] == "??" || (theirs[i] ~ /^_Z/ && ours[i] != "??"))) {
            verdict = "fuller"
            continue
        }
        if (++shown <= 3)
            print "  " $1 "\n    ours: " ours[i] "\n    LLVM: " theirs[i]
        return "different"
    }
    return verdict
}
{
    our_count = read_chain(work "/ours", ours)
    their_count = read_chain(work "/theirs", theirs)
    with_lines += ours[our_count] ~ /:[1-9][0-9]*:[0-9]+$/
    verdicts[compare_chains(our_count > their_count ? our_count : their_count)]++
}
END {
    printf "%s: %d sites, %d with lines; %d differ; %d have a name that the tools lack\n",
        file, NR, with_lines, verdicts["different"], verdicts["fuller"]
    exit NR == 0 || verdicts["different"] * 1000 > NR
}' "$work/sites"
