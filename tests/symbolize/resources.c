/* Memory, descriptors and errno, and what happens when the system refuses. */
#include "support/child.h"
#include "support/failures.h"
#include "symbolize/plugins.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

TestSuite(resources, .timeout = 120);

static const enum os_call calls_to_fail[] = {OS_MAP, OS_OPEN, OS_READ};

static int lowest_free_descriptor(void)
{
    int fd = open("/dev/null", O_RDONLY);
    close(fd);
    return fd;
}

static sc_status name_call(sc_place *place, struct call call)
{
    return sc_symbolize(place, call.return_address, SC_RETURN_ADDRESS, 0);
}

/* Returns the bytes mapped once the module is known and the place has its storage. */
static size_t settle(sc_place *place, struct call call)
{
    cr_assert_eq(name_call(place, call), SC_OK);
    sc_symbols_release();
    return sc_mapped_bytes();
}

static void assert_whole_or_marked(sc_status status, const sc_place *place)
{
    bool is_marked = status == SC_NO_MEMORY || status == SC_IO_ERROR;
    cr_assert(has_whole_chain(place, "outer") || (is_marked && has_nothing_wrong(place)), "%s: %s",
              sc_status_text(status), describe(place));
}

static void fail_each_call_in_turn(struct call call, void (*fail)(enum os_call, unsigned))
{
    sc_place place = {0};
    size_t mapped_bytes = settle(&place, call);
    int free_descriptor = lowest_free_descriptor();
    for (size_t i = 0; i < sizeof calls_to_fail / sizeof *calls_to_fail; i++) {
        unsigned successes = 0;
        for (bool failed = true; failed; successes++) {
            fail(calls_to_fail[i], successes);
            sc_status status = name_call(&place, call);
            failed = stop_failing(calls_to_fail[i]);
            assert_whole_or_marked(status, &place);
            cr_assert_eq(place.module_offset, call.offset);

            cr_assert_eq(name_call(&place, call), SC_OK);
            cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
            sc_symbols_release();
            cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
            cr_assert_eq(lowest_free_descriptor(), free_descriptor);
        }
        cr_assert_gt(successes, 1);
    }
}

Test(resources, marks_the_result_and_recovers_when_any_call_fails)
{
    enter_scratch_folder();
    shell("objcopy --only-keep-debug " PLUGINS "zlib.so lib.debug && "
          "objcopy --strip-debug --add-gnu-debuglink=lib.debug " PLUGINS "zlib.so lib.so");
    struct call calls[] = {run_plugin("./lib.so", "outer"),
                           run_plugin(PLUGINS "mixed.so", "outer")};
    for (size_t i = 0; i < 2; i++) {
        fail_each_call_in_turn(calls[i], fail_once);
        fail_each_call_in_turn(calls[i], fail_from);
    }
}

Test(resources, leaks_nothing_when_any_call_on_a_file_fails)
{
    uint64_t offset = offset_of_call(PLUGINS "zlib.so");
    size_t mapped_bytes = sc_mapped_bytes();
    for (size_t i = 0; i < sizeof calls_to_fail / sizeof *calls_to_fail; i++) {
        for (unsigned successes = 0, failed = true; failed; successes++) {
            sc_symbol_file *file;
            sc_place place = {0};
            fail_once(calls_to_fail[i], successes);
            sc_status status = sc_symbol_file_open(PLUGINS "zlib.so", &file);
            if (status == SC_OK)
                status = sc_symbol_file_lookup(file, &place, offset, SC_EXACT_PC);
            failed = stop_failing(calls_to_fail[i]);
            assert_whole_or_marked(status, &place);
            sc_symbol_file_close(file);
            sc_place_release(&place);
            cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
        }
    }
}

Test(resources, stays_within_the_limit_between_calls)
{
    struct call calls[] = {run_plugin(PLUGINS "zlib.so", "outer"),
                           run_plugin(PLUGINS "dwarf4.so", "outer")};
    sc_place place = {0};
    settle(&place, calls[0]);
    size_t idle_bytes = settle(&place, calls[1]);
    for (size_t limit = 1; limit < 1 << 20; limit += limit / 8 + 4096) {
        sc_symbols_set_limit(limit);
        for (size_t i = 0; i < 6; i++) {
            cr_assert_eq(name_call(&place, calls[i / 2 % 2]), SC_OK);
            cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
            cr_assert_leq(sc_mapped_bytes(), idle_bytes + limit, "%zu bytes at a limit of %zu",
                          sc_mapped_bytes() - idle_bytes, limit);
        }
    }
    cr_assert_gt(sc_mapped_bytes(), idle_bytes);
    sc_symbols_release();
    cr_assert_eq(sc_mapped_bytes(), idle_bytes);
    cr_assert(has_whole_chain(&place, "outer"));
}

Test(resources, names_many_modules_in_turn)
{
    enum { COPY_COUNT = 70 };
    enter_scratch_folder();
    shell("for i in $(seq 0 %d); do cp " PLUGINS "dwarf5.so $i.so; done", COPY_COUNT);
    sc_place place = {0};
    for (unsigned i = 0; i < 2 * COPY_COUNT; i++) {
        char path[20];
        snprintf(path, sizeof path, "./%u.so", i % COPY_COUNT);
        cr_assert_eq(name_call(&place, run_plugin(path, "outer")), SC_OK);
        cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
        assert_contains(place.module, path + 1);
    }
}

Test(resources, reads_a_small_part_of_a_program_for_one_frame)
{
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, (uintptr_t)settle, SC_MODULE_ONLY, 0), SC_OK);
    size_t idle_bytes = sc_mapped_bytes();
    cr_assert_eq(sc_symbolize(&place, (uintptr_t)settle, SC_EXACT_PC, 0), SC_OK);
    assert_contains(describe(&place), "\nsettle");
    cr_assert_lt(sc_mapped_bytes() - idle_bytes, 1 << 20);
}

Test(resources, reads_no_file_for_the_module_alone_or_for_a_repeat)
{
    struct call call = run_plugin(PLUGINS "dwarf5.so", "outer");
    sc_place place = {0};
    settle(&place, call);
    fail_from(OS_OPEN, 0);
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS | SC_MODULE_ONLY, 0),
                 SC_OK);
    cr_assert(place.frame_count == 0 && place.module_offset == call.offset && place.build_id);
    cr_assert_not(stop_failing(OS_OPEN));

    name_call(&place, call);
    fail_from(OS_OPEN, 0);
    cr_assert_eq(name_call(&place, call), SC_OK);
    cr_assert_not(stop_failing(OS_OPEN));
}

Test(resources, refuses_null_arguments)
{
    sc_symbol_file *file;
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(NULL, (uintptr_t)settle, SC_EXACT_PC, 0), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_symbol_file_open(PLUGINS "dwarf5.so", NULL), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_symbol_file_open(NULL, &file), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_symbol_file_lookup(file, &place, 0, SC_EXACT_PC), SC_INVALID_ARGUMENT);
    sc_place_release(NULL);
}

Test(resources, keeps_errno_and_no_descriptor)
{
    struct call call = run_plugin(PLUGINS "stripped.so", "outer");
    int free_descriptor = lowest_free_descriptor();
    sc_place place = {0};
    errno = EDOM;
    name_call(&place, call);
    cr_assert_eq(errno, EDOM);
    cr_assert(has_symbol_only(&place, "outer"));
    cr_assert_eq(lowest_free_descriptor(), free_descriptor);
}
