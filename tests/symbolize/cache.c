/* What the cache keeps and evicts, and naming many addresses together. */
#include "support/child.h"
#include "support/failures.h"
#include "symbolize/plugins.h"
#include "symbolize/symbolize.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(cache, .timeout = 120);

enum { LIMIT_BYTES = 4 << 20, ITEM_BYTES = 8000 };

static struct sci_cache cache;

/* Looks for an item in a lookup of its own, and makes it if it is not there. */
static bool was_cached(enum sci_cached kind, uint64_t number)
{
    struct sci_cache_key key = {kind, 1, number};
    sci_cache_begin_lookup(&cache);
    uint64_t *found = sci_cache_find(&cache, key);
    uint64_t *item =
        found ? found : sci_cache_publish(&cache, sci_cache_take(&cache, key, ITEM_BYTES));
    cr_assert(item && *item == (found ? ~number : 0));
    *item = ~number;
    sci_cache_end_lookup(&cache);
    return found != NULL;
}

/* Returns the percentage of hits when this many items are wanted in turn, again and again. */
static size_t hits_in_a_cycle_of(size_t count)
{
    size_t hits = 0, mapped_bytes = sc_mapped_bytes();
    for (size_t i = 0; i < 5 * count; i++) {
        hits += was_cached(SCI_CACHED_ANSWER, i % count);
        cr_assert_leq(sc_mapped_bytes() - mapped_bytes, LIMIT_BYTES);
    }
    sci_cache_release(&cache);
    cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
    return 100 * hits / (4 * count);
}

Test(cache, loses_its_hits_by_degrees_past_the_limit)
{
    sc_symbols_set_limit(LIMIT_BYTES);
    size_t fitting_count = LIMIT_BYTES / ITEM_BYTES;
    cr_assert_eq(hits_in_a_cycle_of(fitting_count * 8 / 10), 100);
    cr_assert_geq(hits_in_a_cycle_of(fitting_count * 11 / 10), 50);
    cr_assert_geq(hits_in_a_cycle_of(fitting_count * 15 / 10), 20);
}

Test(cache, keeps_answers_and_indexes_through_a_flood_of_contents)
{
    enum { KEPT_COUNT = 50 };
    sc_symbols_set_limit(LIMIT_BYTES);
    for (unsigned round = 0; round < 2; round++) {
        for (uint64_t i = 0; i < KEPT_COUNT; i++) {
            cr_assert_eq(was_cached(SCI_CACHED_ANSWER, i), round == 1);
            cr_assert_eq(was_cached(SCI_CACHED_SYMBOLS, i), round == 1);
            cr_assert_eq(was_cached(SCI_CACHED_CHECKPOINT, i), round == 1);
        }
        for (uint64_t i = 0; i < 4 * LIMIT_BYTES / ITEM_BYTES; i++)
            was_cached(SCI_CACHED_BLOCK, i);
    }
}

Test(cache, evicts_nothing_that_the_current_lookup_has_used)
{
    enum { COUNT = 2 * LIMIT_BYTES / ITEM_BYTES };
    sc_symbols_set_limit(LIMIT_BYTES);
    sci_cache_begin_lookup(&cache);
    sci_cache_grant(&cache, LIMIT_BYTES);
    for (uint64_t i = 0; i < COUNT; i++) {
        struct sci_cache_key key = {SCI_CACHED_BLOCK, 1, i};
        cr_assert_not_null(sci_cache_publish(&cache, sci_cache_take(&cache, key, ITEM_BYTES)));
    }
    for (uint64_t i = 0; i < COUNT; i++)
        cr_assert_not_null(sci_cache_find(&cache, (struct sci_cache_key){SCI_CACHED_BLOCK, 1, i}));
}

/* This program has enough units and lines to overflow a small cache many times. */
Test(cache, gives_the_same_answers_at_any_limit)
{
    enum { COUNT = 300, STRIDE = 509 };
    static char *expected[COUNT];
    static const size_t limits[] = {0, 2 << 20, 300 << 10, 1};
    const uintptr_t starts[] = {(uintptr_t)was_cached, (uintptr_t)sc_symbolize};
    sc_place place = {0};
    size_t with_lines = 0;
    for (size_t i = 0; i < COUNT * SCI_COUNT(limits); i++) {
        sc_symbols_set_limit(limits[i / COUNT]);
        if (i % COUNT == 0)
            sc_symbols_release();
        sc_symbolize(&place, starts[i % 2] + i % COUNT * STRIDE % (32 << 10), SC_EXACT_PC, 0);
        if (i < COUNT)
            expected[i] = strdup(describe(&place));
        cr_assert_str_eq(describe(&place), expected[i % COUNT]);
        with_lines += place.frame_count && place.frames[0].line;
    }
    cr_assert_gt(with_lines, COUNT);
}

/* Without .debug_aranges the units are scanned, and a scan lets go of the file's contents. */
Test(cache, keeps_a_symbols_name_through_a_scan_of_the_units)
{
    enter_scratch_folder();
    shell("objcopy --remove-section .debug_aranges " BUILD_DIR "/tests/symbolize/run copy");
    uint64_t address = address_of_symbol("copy", "sc_symbolize");
    for (size_t limit = 1; limit < 4 << 20; limit = 2 * limit + (32 << 10)) {
        sc_symbols_set_limit(limit);
        sc_place place = look_up_in_file("copy", address);
        cr_assert_str_eq(place.frames[place.frame_count - 1].function, "sc_symbolize");
        sc_place_release(&place);
    }
}

Test(cache, applies_a_lower_limit_even_when_the_answer_is_cached)
{
    struct call call = run_plugin(PLUGINS "dwarf5.so", "outer");
    sc_place place = {0};
    sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0);
    size_t filled_bytes = sc_mapped_bytes();
    sc_symbols_set_limit(1);
    sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0);
    cr_assert(has_whole_chain(&place, "outer"));
    cr_assert_lt(sc_mapped_bytes(), filled_bytes);
}

Test(cache, maps_nothing_for_a_new_place_and_a_known_address)
{
    struct call call = run_plugin(PLUGINS "dwarf5.so", "outer");
    for (unsigned round = 0; round < 3; round++) {
        sc_place place = {0};
        cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0), SC_OK);
        cr_assert(has_whole_chain(&place, "outer"));
        sc_place_release(&place);
        fail_from(OS_MAP, 0);
    }
    cr_assert_not(stop_failing(OS_MAP));
}

Test(cache, knows_each_address_that_was_named_together_with_others)
{
    struct call calls[] = {run_plugin(PLUGINS "zlib.so", "outer"),
                           run_plugin(PLUGINS "split5.so", "outer"),
                           run_plugin(PLUGINS "mixed.so", "outer")};
    struct sci_lookup lookups[2 * SCI_COUNT(calls) + 1] = {0};
    for (size_t i = 0; i < 2 * SCI_COUNT(calls); i++)
        lookups[i].address = calls[i % SCI_COUNT(calls)].return_address - 1;
    static sc_place room[1000];
    struct sci_lookup recalled[SCI_COUNT(lookups)];
    memcpy(recalled, lookups, sizeof lookups);
    for (size_t i = 0; i < SCI_COUNT(calls); i++)
        cr_assert_not(sci_recall_together(&recalled[i], 1, room, sizeof room));

    sci_symbolize_together(lookups, SCI_COUNT(lookups));
    cr_assert(sci_recall_together(recalled, SCI_COUNT(recalled), room, sizeof room));
    sc_symbols_release();
    for (size_t i = 0; i < 2 * SCI_COUNT(calls); i++) {
        cr_assert_not_null(recalled[i].place);
        cr_assert(has_whole_chain(recalled[i].place, "outer"), "%s", describe(recalled[i].place));
    }
    cr_assert_null(recalled[2 * SCI_COUNT(calls)].place, "it is in no module");
}

Test(cache, recalls_only_the_answers_that_fit_the_room)
{
    uintptr_t address = run_plugin(PLUGINS "dwarf5.so", "outer").return_address - 1;
    sci_symbolize_together(&(struct sci_lookup){.address = address}, 1);
    static sc_place room[1000];
    struct sci_lookup lookups[] = {{.address = address}, {.address = address}};
    cr_assert(sci_recall_together(lookups, 2, room, sizeof room));
    size_t one_answer_bytes = (uintptr_t)lookups[1].place - (uintptr_t)lookups[0].place;
    cr_assert(sci_recall_together(lookups, 2, room, 2 * one_answer_bytes - 1));
    cr_assert(has_whole_chain(lookups[0].place, "outer"), "%s", describe(lookups[0].place));
    cr_assert_null(lookups[1].place);
}
