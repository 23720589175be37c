/* What is announced is named, and what is wrong is refused. */
#include "generated.h"
#include "process/hooks.h"
#include "support/failures.h"

#include <sancommon/process.h>
#include <sancommon/symbolize.h>

#include <stdio.h>
#include <string.h>

TestSuite(announcing, .timeout = 120);

Test(announcing, names_exactly_the_announced_addresses)
{
    char *code = map_code(100);
    assert_ok(announce_span(code + 10, 20, "_Z5tracei"));
    cr_assert_str_empty(name_now(code + 9));
    cr_assert_str_eq(name_now(code + 10), "trace(int)");
    cr_assert_str_eq(name_now(code + 29), "trace(int)");
    cr_assert_str_empty(name_now(code + 30));

    sc_place place = {0};
    assert_ok(sc_symbolize(&place, (uintptr_t)code + 30, SC_RETURN_ADDRESS, 0));
    cr_assert(place.symbol_offset == 19 && place.symbol_size == 20 && !place.module);
    assert_ok(sc_symbolize(&place, (uintptr_t)code + 10, SC_MODULE_ONLY, 0));
    cr_assert_eq(place.frame_count, 0);
    sc_place_release(&place);

    assert_status(sc_jit_withdraw(code + 30), SC_NOT_FOUND);
    assert_ok(sc_jit_withdraw(code + 29));
    assert_status(sc_jit_withdraw(code + 10), SC_NOT_FOUND);
    cr_assert_str_empty(name_now(code + 10));
}

Test(announcing, keeps_its_own_copy_of_names_and_lines)
{
    char *code = map_code(100), name[] = "loop", first[] = "a.lua", second[] = "b.lua";
    sc_jit_line lines[] = {{4, 10, 1, first},
                           {8, 11, 2, NULL},
                           {8, 12, 3, NULL},
                           {20, 7, 0, second},
                           {30, 9, 4, first}};
    assert_ok(sc_jit_announce(&(sc_jit_code){code, 40, name, lines, 5, NULL, 0}));
    name[0] = first[0] = second[0] = '!';
    memset(lines, 0, sizeof lines);
    cr_assert_str_eq(name_now(code + 3), "loop");
    cr_assert_str_eq(name_now(code + 7), "loop a.lua:10:1");
    cr_assert_str_eq(name_now(code + 8), "loop a.lua:12:3");
    cr_assert_str_eq(name_now(code + 20), "loop b.lua:7:0");
    cr_assert_str_eq(name_now(code + 39), "loop a.lua:9:4");
}

Test(announcing, names_code_in_a_buffer_of_the_program)
{
    static char buffer[64];
    assert_ok(announce_span(buffer, sizeof buffer, "in_bss"));
    uint32_t generation = meet(buffer);
    assert_ok(sc_jit_withdraw(buffer));
    cr_assert_str_eq(name_in(buffer, generation), "in_bss");
    assert_ok(sc_jit_set_history_limit(0));
    cr_assert_str_eq(name_in(buffer, generation), "unloaded code");
}

Test(announcing, refuses_overlaps_and_accepts_neighbours)
{
    char *code = map_code(100);
    assert_ok(announce_span(code + 10, 10, "first"));
    assert_status(announce_span(code + 10, 10, "same"), SC_ALREADY_EXISTS);
    assert_status(announce_span(code, 11, "front"), SC_ALREADY_EXISTS);
    assert_status(announce_span(code + 19, 5, "back"), SC_ALREADY_EXISTS);
    assert_status(announce_span(code + 12, 1, "inside"), SC_ALREADY_EXISTS);
    assert_status(announce_span(code, 100, "around"), SC_ALREADY_EXISTS);
    assert_ok(announce_span(code, 10, "before"));
    assert_ok(announce_span(code + 20, 10, "after"));
    cr_assert_str_eq(name_now(code + 12), "first");
}

static sc_status announce_lines(const char *code, const sc_jit_line *lines, size_t count)
{
    return sc_jit_announce(&(sc_jit_code){code, 10, "name", lines, count, NULL, 0});
}

Test(announcing, refuses_bad_arguments)
{
    char *code = map_code(100);
    const sc_status refusals[] = {
        sc_jit_announce(NULL),
        announce_span(NULL, 10, "name"),
        announce_span(code, 0, "name"),
        announce_span((const char *)UINTPTR_MAX - 4, 10, "name"),
        announce_span(code, 10, NULL),
        announce_span(code, 10, ""),
        announce_lines(code, NULL, 1),
        announce_lines(code, (sc_jit_line[]){{0, 1, 1, NULL}}, 1),
        announce_lines(code, (sc_jit_line[]){{10, 1, 1, "file"}}, 1),
        announce_lines(code, (sc_jit_line[]){{5, 1, 1, "file"}, {4, 2, 1, NULL}}, 2),
        sc_jit_announce(&(sc_jit_code){code, 10, "name", .eh_frame = code}),
        sc_jit_announce(&(sc_jit_code){code, 10, "name", .eh_frame_bytes = 8}),
        sc_jit_announce_object(NULL, 100),
    };
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++)
        cr_assert_eq(refusals[i], SC_INVALID_ARGUMENT, "case %zu", i);
    cr_assert_str_empty(name_now(code));
    assert_status(sc_jit_withdraw(NULL), SC_NOT_FOUND);
    assert_status(sc_jit_withdraw((const void *)UINTPTR_MAX), SC_NOT_FOUND);
}

Test(announcing, refuses_input_past_the_limits)
{
    static char name[SC_JIT_MAX_NAME_BYTES + 1];
    char *code = map_code(100);
    memset(name, 'x', SC_JIT_MAX_NAME_BYTES);
    assert_status(announce_span(code, 10, name), SC_LIMIT_REACHED);
    assert_status(announce_lines(code, (sc_jit_line[]){{0, 1, 1, name}}, 1), SC_LIMIT_REACHED);
    assert_status(announce_span(code, SC_JIT_MAX_BYTES + 1, "name"), SC_LIMIT_REACHED);
    assert_status(announce_lines(code, (sc_jit_line[1]){{0}}, SIZE_MAX), SC_LIMIT_REACHED);
    assert_status(sc_jit_announce_object(code, SC_JIT_MAX_BYTES + 1), SC_LIMIT_REACHED);
    assert_ok(announce_span(code, 10, name + 1));
}

Test(announcing, keeps_a_hundred_thousand_functions_apart)
{
    enum { COUNT = 100000, STRIDE = 7919 };
    char *code = map_code((size_t)COUNT * 16), name[16];
    for (size_t i = 0; i < COUNT; i++) {
        sprintf(name, "f%zu", i * STRIDE % COUNT);
        assert_ok(announce_span(code + i * STRIDE % COUNT * 16, 16, name));
    }
    for (size_t i = 0; i < COUNT; i += 2)
        assert_ok(sc_jit_withdraw(code + i * 16));
    for (size_t i = 0; i < COUNT; i += 37) {
        sprintf(name, "f%zu", i);
        cr_assert_str_eq(name_now(code + i * 16 + i % 16), i % 2 ? name : "");
    }
}

Test(announcing, changes_nothing_when_memory_runs_out)
{
    enum { ROWS = 5000 };
    static sc_jit_line lines[ROWS] = {{0, 1, 1, "long.script"}};
    char *code = generate(1);
    struct unwind_data data = unwind_data_for(code);
    sc_jit_code large = {code, sizeof machine_code, "large", lines, ROWS, &data, sizeof data};
    size_t settled_bytes = 0;
    for (unsigned round = 0; round < 16; round++) {
        fail_from(OS_MAP, round % 8);
        sc_status status = sc_jit_announce(&large);
        stop_failing(OS_MAP);
        cr_assert(round == 0 ? status == SC_NO_MEMORY : status == SC_NO_MEMORY || status == SC_OK);
        assert_status(sc_jit_withdraw(code), status == SC_OK ? SC_OK : SC_NOT_FOUND);
        if (round == 7)
            settled_bytes = sc_mapped_bytes();
    }
    cr_assert_eq(sc_mapped_bytes(), settled_bytes);
}

Test(announcing, withdraws_with_no_memory_left)
{
    char *code = map_code(2);
    assert_ok(announce_span(code, 1, "name"));
    assert_ok(announce_span(code + 1, 1, "neighbour"));
    uint32_t generation = meet(code);
    fail_from(OS_MAP, 0);
    assert_ok(sc_jit_withdraw(code));
    stop_failing(OS_MAP);
    cr_assert_str_eq(name_in(code, generation), "unloaded code");
    cr_assert_str_eq(name_now(code + 1), "neighbour");
}

Test(announcing, refuses_overlaps_between_the_largest_and_the_smallest_code)
{
    const char *code = (const char *)(UINT64_C(1) << 63) - SC_JIT_MAX_BYTES / 2;
    for (size_t size = 1; size <= SC_JIT_MAX_BYTES; size *= 8) {
        assert_ok(announce_span(code + size - 1, 1, "small"));
        assert_status(announce_span(code, size, "large"), SC_ALREADY_EXISTS);
        assert_ok(sc_jit_withdraw(code + size - 1));
        assert_ok(announce_span(code, size, "large"));
        assert_status(announce_span(code + size / 3, 1, "small"), SC_ALREADY_EXISTS);
        cr_assert_str_eq(name_now(code + size - 1), "large");
        assert_ok(sc_jit_withdraw(code + size / 2));
    }
}

Test(announcing, leaves_nothing_mapped_when_the_library_is_unloaded)
{
    static char long_name[40000];
    char *code = generate(3);
    struct unwind_data data = unwind_data_for(code);
    memset(long_name, 'x', sizeof long_name - 1);
    sc_jit_withdraw(code); /* The thread gets its state. */
    size_t mapped_bytes = sc_mapped_bytes();
    for (size_t i = 0; i < 3; i++) {
        assert_ok(announce(code + i * SLOT_BYTES, long_name));
        assert_ok(sc_jit_publish(code + i * SLOT_BYTES));
        meet(code + i * SLOT_BYTES);
    }
    assert_ok(sc_jit_announce_frames(&data.fde));
    assert_ok(sc_jit_withdraw(code));
    sci_hook_table[SCI_HOOKS_JIT]->unload();
    cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
}
