# Sums an lcov trace by folder under `root`, and fails if a component or the whole is too low.

function print_row(name, hit, total, floor,    percent) {
    percent = total ? 100 * hit / total : 0
    printf "%-16s %5d of %5d lines  %5.1f%%", name, hit, total, percent
    print floor ? (percent < floor ? "  BELOW " : "  at least ") floor "%" : ""
    failed += percent < floor
}

BEGIN {
    FS = "[:,]"
    floors["mutex"] = floors["stackdepot"] = floors["thread_registry"] = floors["report"] = 95
}

/^SF:/ {
    component = index($2, root) == 1 ? substr($2, length(root) + 1) : ""
    sub("/.*", "", component)
    if (component && !seen[component]++)
        order[++count] = component
}

/^DA:/ && component {
    totals[component]++
    hits[component] += $3 > 0
    all_total++
    all_hit += $3 > 0
}

END {
    for (name in floors)
        if (!(name in seen))
            order[++count] = name
    for (i = 1; i <= count; i++)
        print_row(order[i], hits[order[i]], totals[order[i]], floors[order[i]])
    print_row("all", all_hit, all_total, 90)
    exit failed > 0
}
