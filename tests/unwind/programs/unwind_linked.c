/* Linked in many ways. Checks a stack through libc and a signal, on two threads, and prints the
 * program's module. With plugins as arguments, it loads each in turn and then prints theirs.
 * With NO_DESCRIPTORS set, its first walk comes while no file can be opened. */
#include "modules/modules.h"
#include "stackdepot/depot.h"
#include "support/raise.h"
#include "unwind_plugin.h"
#include "unwind_shapes.h"

#include <sancommon/unwind.h>

#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static sc_depot depot;
static struct chain chain = {.length = 3, .shapes = {SHAPE_LARGE, SHAPE_REALIGNED_VARIABLE}};
static volatile sig_atomic_t check_count;

/* One way of linking calls this, to be like musl or a glibc with no _dl_find_object. */
__typeof__(sci_os_ask_loader) __wrap_sci_os_ask_loader;
enum sci_loader_answer __wrap_sci_os_ask_loader(uintptr_t address, struct sci_image *image)
{
    (void)address, (void)image;
    return SCI_LOADER_CANNOT_SAY;
}

static void check_stack(int signal)
{
    (void)signal;
    uintptr_t pcs[32];
    size_t count = sc_unwind(pcs, 32), left = chain.length;
    for (size_t i = 0; i < count && left > 0; i++)
        left -= pcs[i] == chain.returns[left - 1];
    assert(left == 0);
    check_count++;
}

static void raise_signal(struct chain *unused)
{
    (void)unused;
    raise_under_tables(SIGUSR1);
}

static void *run(void *unused)
{
    run_chain(&chain);
    return unused;
}

static void walk_with_no_descriptors(struct chain *unused)
{
    (void)unused;
    uintptr_t pcs[32];
    struct rlimit limit;
    assert(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    sc_unwind(pcs, 32);
    assert(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static uintptr_t capture_in_plugin(uintptr_t return_address)
{
    sc_stack_id id = sc_depot_capture(&depot, 1);
    uintptr_t pcs[2];
    assert(sc_depot_get(&depot, id, pcs, 2) > 2 && pcs[1] == return_address);
    return id;
}

static void print_module(sc_stack_id id)
{
    uintptr_t pc;
    const struct sci_module *module;
    assert(sc_depot_get(&depot, id, &pc, 1) > 0);
    assert(sci_module_find(pc, sc_depot_generation(&depot, id), &module) == SC_OK);
    puts(module->path);
}

int main(int argument_count, char **arguments)
{
    pthread_t thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = check_stack}, NULL);
    chain.at_end = walk_with_no_descriptors;
    if (getenv("NO_DESCRIPTORS"))
        run(NULL);
    chain.at_end = raise_signal;
    run(NULL);
    assert(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
    assert(check_count == 2);

    sc_stack_id ids[8] = {sc_depot_capture(&depot, 0)};
#ifndef STATIC
    for (int i = 1; i < argument_count; i++) {
        struct plugin plugin = load_plugin(arguments[i]);
        ids[i] = (sc_stack_id)plugin.call(capture_in_plugin);
        dlclose(plugin.handle);
    }
#endif
    (void)arguments, (void)capture_in_plugin;
    for (int i = 0; i < argument_count; i++)
        print_module(ids[i]);
}
