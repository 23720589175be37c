# Prints the files that it is given as one, with the project's own headers in place.
#   kind      "header" or "source"
#   version   for the opening comment
#   settings  NAME=VALUE for each macro that the Makefile would define
#   cpus      the folders of src/platform that only their own CPU compiles

BEGIN {
    print_licence()
    if (cpus != "")
        print_cpu_check()
    if (kind == "source")
        print_settings()
    for (argument = 1; argument < ARGC; argument++)
        print_top_file(ARGV[argument])
    if (kind == "source")
        print "\n#pragma GCC visibility pop"
}

function print_licence(    line) {
    print "/* sancommon " version ", written by `make amalgamation`. Edit the sources, not this file.\n *"
    while ((getline line < "LICENSE") > 0)
        print " *" (line == "" ? "" : " " line)
    print " */"
}

function print_cpu_check(    list, count, i, condition) {
    count = split(cpus, list, " ")
    for (i = 1; i <= count; i++)
        condition = condition (i > 1 ? " || " : "") "defined(__" list[i] "__)"
    print "#if !defined(__linux__) || !(" condition ")"
    print "#error \"This file is for Linux on " cpus ". Run make amalgamation for your target.\""
    print "#endif"
}

function print_settings(    list, count, i, pair) {
    count = split("_GNU_SOURCE=1 " settings, list, " ")
    for (i = 1; i <= count; i++) {
        split(list[i], pair, "=")
        print "#ifndef " pair[1] "\n#define " pair[1] " " pair[2] "\n#endif"
    }
    print "#pragma GCC visibility push(hidden)"
    # Clang reports the headers' unused inline functions once they are in the main file.
    print "#pragma GCC diagnostic ignored \"-Wunused-function\""
}

function print_top_file(path,    folders, is_for_one_cpu) {
    split(path, folders, "/")
    is_for_one_cpu = folders[2] == "platform" && index(" " cpus " ", " " folders[3] " ")
    if (is_for_one_cpu)
        print "\n#ifdef __" folders[3] "__"
    print_file(path, is_for_one_cpu)
    if (is_for_one_cpu)
        print "#endif"
}

# A header that is first met under a condition prints again when it is next met. Its guard decides.
function print_file(path, is_conditional,    line, depth, words, undefines, status) {
    if (path in printed)
        return
    printed[path]
    depth = path ~ /\.h$/ ? -1 : 0
    print "\n/* ==== " path " ==== */"
    while ((status = getline line < path) > 0) {
        if (line ~ /^#if/)
            depth++
        else if (line ~ /^#endif/)
            depth--
        else if (line ~ /^#define [A-Za-z]/ && path ~ /\.c$/ && split(line, words, /[ (]/))
            undefines = undefines "#undef " words[2] "\n"
        # A weak default becomes a tentative definition, which the real one completes.
        sub(/^SCI_OPTIONAL /, "", line)
        if (line ~ /\*sci_[a-z_]*(\)\(.*)?;$/)
            sub(/^__attribute__\(\(weak\)\) /, "", line)
        if (line ~ /^#include /)
            print_include(line, path, is_conditional || depth > 0)
        else
            print line
    }
    if (status < 0) {
        print "amalgamate: cannot read " path > "/dev/stderr"
        exit 1
    }
    close(path)
    printf "%s", undefines
    if (is_conditional)
        delete printed[path]
}

function print_include(line, from, is_conditional,    parts) {
    split(line, parts, /["<>]/)
    if (parts[2] ~ /^sancommon\//)
        print_file("include/" parts[2], is_conditional)
    else if (line ~ /^#include "/)
        print_file((from ~ /^include/ ? "include/sancommon/" : "src/") parts[2], is_conditional)
    else if (kind == "source") # Hidden declarations of libc's functions would not link.
        print "#pragma GCC visibility pop\n" line "\n#pragma GCC visibility push(hidden)"
    else
        print line
}
