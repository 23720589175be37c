/* Measures the stack that each call uses: at worst, as the library's first call, from a signal
 * handler, through a plugin and through frames that need every register; and when it is repeated.
 * Prints a line of "name first repeated" for each, and another for a call inside another walk. */
#include "unwind/stack_reader.h"
#include "unwind_plugin.h"
#include "unwind_shapes.h"

#include <sancommon/unwind.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAINT = 0xa5, CAPACITY = 64 };
enum call { UNWIND, CONTEXT, CAPTURE, CAPTURE_CONTEXT, POINTERS, CAPTURE_POINTERS, CALL_COUNT };

static const char *const names[CALL_COUNT] = {"sc_unwind",
                                              "sc_unwind_context",
                                              "sc_depot_capture",
                                              "sc_depot_capture_context",
                                              "sc_unwind_frame_pointers",
                                              "sc_depot_capture_frame_pointers"};

static unsigned char signal_stack[64 << 10];
static enum call call;
static uintptr_t handler_frame;

static void take_stack(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    static uintptr_t pcs[CAPACITY];
    static sc_depot depot;
    handler_frame = (uintptr_t)__builtin_frame_address(0);
    size_t result = call == UNWIND            ? sc_unwind(pcs, CAPACITY)
                    : call == CONTEXT         ? sc_unwind_context(ucontext, pcs, CAPACITY)
                    : call == CAPTURE         ? sc_depot_capture(&depot, 0)
                    : call == CAPTURE_CONTEXT ? sc_depot_capture_context(&depot, ucontext)
                    : call == POINTERS        ? sc_unwind_frame_pointers(pcs, CAPACITY)
                                              : sc_depot_capture_frame_pointers(&depot, 0);
    if (result == 0)
        abort();
}

static void measure(struct chain *chain)
{
    (void)chain;
    memset(signal_stack, PAINT, sizeof signal_stack);
    raise(SIGUSR1);
    const unsigned char *deepest = signal_stack;
    while (*deepest == PAINT)
        deepest++;
    printf(" %zu", (size_t)(handler_frame - (uintptr_t)deepest));
}

static uintptr_t measure_twice(uintptr_t unused)
{
    static struct chain chain = {.length = 2, .shapes = {SHAPE_REALIGNED_VARIABLE}};
    chain.at_end = measure;
    run_chain(&chain);
    run_chain(&chain);
    return unused;
}

int main(void)
{
    struct plugin plugin = load_plugin(PLUGIN_PATH("small_no_id"));
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_sigaction = take_stack, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
    for (unsigned run = 0; run < 2 * CALL_COUNT; run++) {
        if (fork() == 0) {
            bool is_nested = run % 2;
            call = (enum call)(run / 2);
            if (is_nested) /* All that an interrupted walk shows of itself. */
                sci_unwind_thread_of(sci_thread_self())->is_using_memo = true;
            printf("%s%s", names[call], is_nested ? ",nested" : "");
            plugin.call(measure_twice);
            puts("");
            return 0;
        }
        int status;
        if (wait(&status) < 0 || status != 0)
            return 1;
    }
}
