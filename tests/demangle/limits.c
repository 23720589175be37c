/* The buffer, the stack, memory and time, on ordinary names and on hostile ones. */
#include "demangle/expect.h"
#include "support/failures.h"
#include "support/random.h"

#include <sancommon/process.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

TestSuite(demangle_limits, .timeout = 120);

static const char ordinary[] =
    "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_";
static const char ordinary_text[] =
    "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int "
    "const&>(__gnu_cxx::__normal_iterator<int*, std::vector<int, std::allocator<int> > >, int "
    "const&)";

static char name[128 * 1024], text[512 * 1024], wanted[512 * 1024];

static char *repeat(char *end, const char *part, size_t count)
{
    while (count-- > 0)
        end = stpcpy(end, part);
    return end;
}

/* Makes `name` the start, `depth` openings, the middle and `depth` closings. */
static void nest(const char *start, const char *opening, const char *middle, const char *closing,
                 size_t depth)
{
    repeat(stpcpy(repeat(stpcpy(name, start), opening, depth), middle), closing, depth);
}

static size_t demangle_name(void)
{
    return sc_demangle(name, text, sizeof text);
}

Test(demangle_limits, cuts_as_snprintf_does_at_every_capacity)
{
    cr_assert_eq(sc_demangle(ordinary, NULL, 0), strlen(ordinary_text));
    for (size_t capacity = 0; capacity <= sizeof ordinary_text + 1; capacity++) {
        memset(text, '#', 256);
        memset(wanted, '#', 256);
        cr_assert_eq(sc_demangle(ordinary, text, capacity),
                     (size_t)snprintf(wanted, capacity, "%s", ordinary_text));
        cr_assert_arr_eq(text, wanted, 256, "capacity %zu", capacity);
    }
}

Test(demangle_limits, prints_templates_nested_thousands_deep)
{
    nest("_Z1f", "1AI", "i", "E", 3000);
    stpcpy(repeat(stpcpy(repeat(stpcpy(wanted, "f("), "A<", 3000), "int>"), " >", 2999), ")");
    cr_assert_eq(demangle_name(), strlen(wanted));
    cr_assert_str_eq(text, wanted);
    cr_assert_eq(sc_mapped_bytes(), 0);
}

/* Somewhere in each range, each part of the workspace on the stack fills up. */
Test(demangle_limits, gives_the_same_text_on_either_side_of_the_small_workspace)
{
    for (size_t count = 1; count < 600; count++) {
        nest("_Z1f", "P", "i", "", count);
        cr_assert_eq(demangle_name(), strlen("f(int)") + count);
        nest("_Z1f", "1a", "i", "", count);
        cr_assert_eq(demangle_name(), strlen("f(int)") + count * strlen("a, "));
        nest("_ZN", "1a", "1fEv", "", count);
        cr_assert_eq(demangle_name(), strlen("f()") + count * strlen("a::"));
        nest("_Z1fIJiEEvDp", "M1a", "T_", "", count);
        cr_assert_eq(demangle_name(), strlen("void f<int>(int)") + count * strlen(" a::*"));
        /* This one is read in several dialects. By the ABI's, S_ is the variable. */
        nest("_ZN1vMUlP1PE_", "1a", "1fERS_", "", count);
        cr_assert_eq(demangle_name(), strlen("v::{lambda(P*)#1}::f(P&)") + count * strlen("a::"));
        cr_assert_str_eq(text + strlen(text) - strlen("a::f(P&)"), "a::f(P&)");
    }
}

Test(demangle_limits, maps_nothing_for_an_ordinary_name)
{
    fail_from(OS_MAP, 0);
    expect(ordinary, ordinary_text);
    cr_assert_not(stop_failing(OS_MAP));
}

Test(demangle_limits, refuses_a_large_name_when_memory_runs_out)
{
    nest("_Z1f", "1AI", "i", "E", 500);
    fail_once(OS_MAP, 0);
    errno = EDOM;
    size_t length = demangle_name();
    cr_assert_eq(errno, EDOM);
    cr_assert(stop_failing(OS_MAP));
    cr_assert_eq(length, 0);
    cr_assert_str_empty(text);
    cr_assert_gt(demangle_name(), 0);
    cr_assert_eq(sc_mapped_bytes(), 0);
}

Test(demangle_limits, refuses_names_past_the_length_limit)
{
    nest("_Z65527", "a", "v", "", 65527);
    cr_assert_eq(demangle_name(), 65527 + strlen("()"));
    nest("_Z65528", "a", "v", "", 65528);
    cr_assert_eq(demangle_name(), 0);
}

Test(demangle_limits, refuses_nesting_past_the_large_workspace)
{
    nest("_Z1f", "P", "i", "", 60000);
    cr_assert_eq(demangle_name(), 0);
    cr_assert_eq(sc_mapped_bytes(), 0);
}

/* Appends `count` function types that each use the substitution before them twice. */
static char *append_doublings(char *end, unsigned count)
{
    for (unsigned index = 0; index < count; index++) {
        char digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[index];
        end += sprintf(end, "FvS%c_S%c_E", digit, digit);
    }
    return end;
}

Test(demangle_limits, refuses_text_that_doubles_again_and_again)
{
    append_doublings(stpcpy(name, "_Z1f1a1b"), 10);
    cr_assert_gt(demangle_name(), 10000);
    append_doublings(stpcpy(name, "_Z1f1a1b"), 36);
    cr_assert_eq(demangle_name(), 0);
}

Test(demangle_limits, refuses_work_that_doubles_without_printing)
{
    stpcpy(append_doublings(stpcpy(name, "_Z1fIJEEvDp1aI"), 4), "T_E");
    expect(name, "void f<>()");
    stpcpy(append_doublings(stpcpy(name, "_Z1fIJEEvDp1aI"), 36), "T_E");
    expect_refusal(name);
}

/* Writes a back reference to an offset in a Rust name. */
static char *append_backref(char *end, const char *target)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t value = (size_t)(target - name) - strlen("_R") - 1;
    return end + sprintf(end, "B%c%c%c_", digits[value / 62 / 62], digits[value / 62 % 62],
                         digits[value % 62]);
}

/* Makes `name` a Rust function whose arguments are the type at its end, and `count` tuples that
 * each hold the argument before them twice. */
static void double_rust_type(char *type, unsigned count)
{
    char *end = type + strlen(type);
    for (; count > 0; count--) {
        char *tuple = end;
        end = stpcpy(append_backref(append_backref(stpcpy(end, "T"), type), type), "E");
        type = tuple;
    }
    stpcpy(end, "E");
}

Test(demangle_limits, refuses_rust_text_and_work_that_double_again_and_again)
{
    char *type = stpcpy(name, "_RINvC1a1f");
    stpcpy(type, "h");
    double_rust_type(type, 10);
    cr_assert_gt(demangle_name(), 10000);
    stpcpy(type, "h");
    double_rust_type(type, 60);
    cr_assert_eq(demangle_name(), 0);
    /* This crate prints as one letter, but takes long to read. */
    for (unsigned count = 1; count <= 10; count += 9) {
        stpcpy(repeat(stpcpy(type, "Cs"), "0", 60000), "_1a");
        double_rust_type(type, count);
        cr_assert_eq(demangle_name(), count == 1 ? strlen("a::f::<a, (a, a)>") : 0);
    }
}

Test(demangle_limits, never_reads_past_a_cut_or_damaged_name)
{
    static const char letters[] = "_0129ABCDEFIJKLMNOPQRSTUXZcdfilnprstv.";
    size_t page_bytes = (size_t)getpagesize();
    char *pages =
        mmap(NULL, 2 * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages + page_bytes, page_bytes, PROT_NONE), 0);
    uint64_t seed = 1;
    for (unsigned round = 0; round < 100000; round++) {
        uint32_t length = 3 + random_below(&seed, sizeof ordinary - 3);
        char *damaged = memcpy(pages + page_bytes - length - 1, ordinary, length);
        for (unsigned count = round % 4; count > 0; count--)
            damaged[2 + random_below(&seed, length - 2)] =
                letters[random_below(&seed, sizeof letters - 1)];
        size_t result = sc_demangle(damaged, text, sizeof text);
        if (result != strlen(text))
            cr_assert(false, "%s", damaged);
    }
    munmap(pages, 2 * page_bytes);
}

enum { STACK_PAINT = 0xa5, STACK_LIMIT_BYTES = 8192 };
static unsigned char thread_stack[2 * 1024 * 1024] __attribute__((aligned(4096)));

/* Returns the number of bytes that the call changed below this frame. */
static void *measure_stack(void *used_bytes)
{
    demangle_name();
    const unsigned char *lowest = thread_stack;
    while (*lowest == STACK_PAINT)
        lowest++;
    *(size_t *)used_bytes = (size_t)((unsigned char *)__builtin_frame_address(0) - lowest);
    return NULL;
}

static size_t stack_used_by_name(void)
{
    memset(thread_stack, STACK_PAINT, sizeof thread_stack);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, thread_stack, sizeof thread_stack);
    pthread_t thread;
    size_t used_bytes = 0;
    cr_assert_eq(pthread_create(&thread, &attributes, measure_stack, &used_bytes), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return used_bytes;
}

Test(demangle_limits, uses_at_most_8_kb_of_stack_at_any_depth)
{
    static const char *const shapes[][4] = {
        {"_Z1f", "1AI", "i", "E"},         {"_Z1f", "PF", "v", "vE"},
        {"_Z1fIiEvDT", "ng", "fp_E", ""},  {"_Z", "Z", "1fv", "E1gv"},
        {"_Z1fIJiEEvDp", "A1_", "T_", ""}, {"_Z", "Th0_", "1fv", ""},
        {"_R", "Nv", "C1a", "1b"},         {"_RINvC1a1f", "R", "hE", ""},
    };
    for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; shape++) {
        for (size_t depth = 2; depth <= 2000; depth *= 10) {
            nest(shapes[shape][0], shapes[shape][1], shapes[shape][2], shapes[shape][3], depth);
            cr_assert_gt(demangle_name(), 0, "shape %zu", shape);
            size_t used_bytes = stack_used_by_name();
            cr_assert_leq(used_bytes, STACK_LIMIT_BYTES, "shape %zu: %zu", shape, used_bytes);
        }
    }
}

static atomic_uint handled_count, wrong_count;

static void demangle_both_sizes(void)
{
    char small[sizeof ordinary_text];
    sc_demangle(ordinary, small, sizeof small);
    if (strcmp(small, ordinary_text) != 0 || sc_demangle(name, NULL, 0) != strlen("f(int)") + 1000)
        wrong_count++;
}

static void demangle_in_handler(int signal)
{
    (void)signal;
    demangle_both_sizes();
    handled_count++;
}

static void *demangle_until_interrupted_enough(void *unused)
{
    while (handled_count < 50)
        demangle_both_sizes();
    return unused;
}

Test(demangle_limits, works_in_a_handler_that_interrupts_it_while_another_thread_runs_it)
{
    nest("_Z1f", "P", "i", "", 1000);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = demangle_in_handler}, NULL);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, demangle_until_interrupted_enough, NULL), 0);
    while (handled_count < 50) {
        pthread_kill(thread, SIGUSR1);
        demangle_both_sizes();
    }
    pthread_join(thread, NULL);
    cr_assert_eq(wrong_count, 0);
}

static void demangle_on_signal_stack(int signal)
{
    (void)signal;
    volatile char marks[1024];
    for (size_t i = 0; i < sizeof marks; i++)
        marks[i] = 1;
    /* ThreadSanitizer runs a handler with every signal blocked. */
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
    while (handled_count < 50)
        demangle_both_sizes();
    for (size_t i = 0; i < sizeof marks; i++)
        wrong_count += marks[i] != 1;
}

static void fill_stack_in_handler(int signal)
{
    (void)signal;
    volatile char filler[8192];
    for (size_t i = 0; i < sizeof filler; i++)
        filler[i] = 2;
    handled_count++;
}

/* A deep name moves to another stack. A second signal must not take the signal stack to be free. */
Test(demangle_limits, keeps_its_callers_frames_on_a_signal_stack_that_another_handler_uses)
{
    nest("_Z1f", "P", "i", "", 1000);
    stack_t stack = {.ss_sp = thread_stack, .ss_size = sizeof thread_stack};
    cr_assert_eq(sigaltstack(&stack, NULL), 0);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = demangle_on_signal_stack, .sa_flags = SA_ONSTACK},
              NULL);
    sigaction(SIGALRM,
              &(struct sigaction){.sa_handler = fill_stack_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    raise(SIGUSR1);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    cr_assert_eq(wrong_count, 0);
}
