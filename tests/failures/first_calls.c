/* Jobs that end_to_end.c does not do, each in a fresh process with each call to the OS failing in
 * turn. A job gives its result or an error, a second try gives the result, and nothing is lost. */
#include "jit/loaded_object.h"
#include "support/child.h"
#include "support/failures.h"

#include <sancommon/sancommon.h>

#include <criterion/criterion.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(first_calls, .timeout = 120);

#define require(claim) ((claim) ? (void)0 : errx(1, "line %d: %s", __LINE__, #claim))

enum { NOTHING_FAILED = 3 };

/* Checks its own result, undoes its work, and returns the first failure. */
static sc_status (*job)(void);
static void (*start_failing)(enum os_call, unsigned);
static enum os_call failing_call;
static unsigned successes;

/* The most that a job's caches and spare pieces hold, from a run where nothing failed. */
static size_t *whole_bytes;

static void try_twice(void)
{
    unsigned descriptor_count = count_open_descriptors();
    if (start_failing)
        start_failing(failing_call, successes);
    sc_status status = job();
    bool has_failed = stop_failing(failing_call);
    require(status == SC_OK || (has_failed && (status == SC_NO_MEMORY || status == SC_IO_ERROR)));
    require(job() == SC_OK);
    sc_symbols_release();
    if (!start_failing)
        *whole_bytes = sc_mapped_bytes();
    require(sc_mapped_bytes() <= *whole_bytes);
    require(count_open_descriptors() == descriptor_count);
    _exit(has_failed ? 0 : NOTHING_FAILED);
}

static bool fails_cleanly(void (*how)(enum os_call, unsigned))
{
    start_failing = how;
    struct outcome child = run_in_child(try_twice);
    cr_assert(succeeded(child) || child.exit_code == NOTHING_FAILED,
              "OS call %d after %u successes: %s", failing_call, successes, child.errors);
    return succeeded(child);
}

static void fail_each_in_turn(enum os_call call, sc_status (*work)(void))
{
    job = work;
    failing_call = call;
    whole_bytes =
        mmap(NULL, sizeof *whole_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fails_cleanly(NULL);
    for (successes = 0; fails_cleanly(fail_once); successes++)
        fails_cleanly(fail_from);
    cr_assert_gt(successes, 0);
}

static bool is_announced(const char *code)
{
    return sc_jit_withdraw(code) == SC_OK;
}

/* With so many, the memory runs out at every kind of piece. */
static sc_status announce_objects(void)
{
    enum { COUNT = 40 };
    static struct object objects[COUNT];
    size_t count = 0;
    sc_status status = SC_OK;
    for (; count < COUNT && status == SC_OK; count++) {
        objects[count] = load_object();
        /* Bytes that no section holds vary the size of the copy. */
        size_t size_bytes = objects[count].size_bytes + count * 400;
        status = sc_jit_announce_object(objects[count].bytes, size_bytes);
    }
    for (size_t i = 0; i < count; i++) {
        require(is_announced(objects[i].first) == (status == SC_OK || i + 1 < count));
        require(!is_announced(objects[i].second));
    }
    return status;
}

Test(first_calls, announce_objects)
{
    fail_each_in_turn(OS_MAP, announce_objects);
}

/* The addresses are never mapped. */
static sc_status announce_functions(void)
{
    const char *const first = (const char *)0x10000, *end = first;
    sc_status status = SC_OK;
    while (end < first + 4000 * sizeof machine_code && status == SC_OK) {
        struct unwind_data data = unwind_data_for(end);
        status = sc_jit_announce(
            &(sc_jit_code){end, sizeof machine_code, "name", NULL, 0, &data, sizeof data});
        end += status == SC_OK ? sizeof machine_code : 0;
    }
    for (const char *code = first; code <= end; code += sizeof machine_code)
        require(is_announced(code) == (code < end));
    return status;
}

Test(first_calls, announce_functions)
{
    fail_each_in_turn(OS_MAP, announce_functions);
}

/* Enough for the table of chunks to grow. */
static sc_status add_many_threads(void)
{
    static sc_registry threads;
    uint64_t count = 0;
    sc_status status = SC_OK;
    for (; count < 8300 && status == SC_OK; count += status == SC_OK)
        status = sc_registry_add(&threads, &(sc_thread_spec){.user_id = count + 1}, NULL);
    require(sc_registry_counts(&threads).total == count);
    for (uint64_t number = 0; number < count; number += 61)
        require(sc_thread_number(sc_registry_find_user_id(&threads, number + 1)) ==
                (int64_t)number);
    sc_registry_destroy(&threads);
    return status;
}

Test(first_calls, grow_a_registry)
{
    fail_each_in_turn(OS_MAP, add_many_threads);
}

__attribute__((noinline)) uintptr_t mangled_function(void) __asm__("_ZN6shapes4areaEv");
uintptr_t mangled_function(void)
{
    return (uintptr_t)mangled_function;
}

static sc_status name_a_cpp_function(void)
{
    sc_place place = {0};
    sc_status status = sc_symbolize(&place, mangled_function(), SC_EXACT_PC, 0);
    require(status != SC_OK || strcmp(place.frames[0].function, "shapes::area()") == 0);
    sc_place_release(&place);
    return status;
}

Test(first_calls, demangle_a_frame)
{
    fail_each_in_turn(OS_MAP, name_a_cpp_function);
}

static char folder[] = "/tmp/first_calls.XXXXXX";

static sc_status save_a_profile(void)
{
    static sc_depot depot = {.payload_bytes = sizeof(uint64_t)};
    static char message[2 * SC_PATH_BYTES], saved[64];
    sc_writer messages = sc_writer_to_buffer(message, sizeof message);
    sc_profile_file file = {.format = SC_FORMAT_FOLDED};
    snprintf(file.path, sizeof file.path, "%s/profile", folder);
    sc_stack_id stack = sc_depot_put(&depot, &(uintptr_t){mangled_function() + 1}, 1);
    sc_profile_add(&depot, stack, 0, 7);
    sc_status status = stack ? sc_profile_save(&file, &depot, NULL, 0, &messages) : SC_NO_MEMORY;
    sc_depot_destroy(&depot);
    if (status != SC_OK) {
        require(!stack || strstr(message, sc_status_text(status)));
        return status;
    }
    require(strncmp(message, "profile: ", strlen("profile: ")) == 0);
    *strchr(message, '\n') = '\0';
    FILE *profile = fopen(message + strlen("profile: "), "r");
    require(profile && fgets(saved, sizeof saved, profile) && fclose(profile) == 0);
    require(strcmp(saved, "shapes::area() 7\n") == 0);
    return SC_OK;
}

Test(first_calls, save_a_profile)
{
    cr_assert_not_null(mkdtemp(folder));
    fail_each_in_turn(OS_MAP, save_a_profile);
    fail_each_in_turn(OS_OPEN, save_a_profile);
    fail_each_in_turn(OS_WRITE, save_a_profile);
    run_command("rm -r %s", folder);
}

/* A join asks /proc whether the thread is on its way out. */
static sc_status join_a_running_thread(void)
{
    static sc_registry threads;
    require(sc_registry_join(&threads, sc_registry_self(&threads)) == SC_NOT_FINISHED);
    require(sc_registry_counts(&threads).running == 1);
    sc_registry_destroy(&threads);
    return SC_OK;
}

Test(first_calls, refuse_to_join_a_running_thread)
{
    fail_each_in_turn(OS_OPEN, join_a_running_thread);
    fail_each_in_turn(OS_READ, join_a_running_thread);
}
