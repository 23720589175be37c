/* Names addresses in a large library, beside gcc's libbacktrace with __cxa_demangle, at default
 * settings. Each side runs in a process of its own.
 * usage: symbolize LIBRARY ADDRESSES [ours], where the last leaves the peer out. */
#include "bench/measure.h"

#include <sancommon/report.h>
#include <sancommon/symbolize.h>
#include <sancommon/unwind.h>

#include <backtrace.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

char *__cxa_demangle(const char *name, char *out, size_t *length, int *status);

enum { SITE_COUNT = 300, STACK_DEPTH = 30, STACK_COUNT = SITE_COUNT / STACK_DEPTH, ROUNDS = 9 };
enum row { FIRST_FRAME, PEAK_MEMORY, SCATTERED, AGAIN, HOT, PRINT, ROW_COUNT };

static const struct {
    const char *what, *unit;
    double target;
} rows[ROW_COUNT] = {
    [FIRST_FRAME] = {"first frame", "ms", 0.5},
    [PEAK_MEMORY] = {"peak memory", "MB", 0.5},
    [SCATTERED] = {"300 scattered frames", "ms", 0.5},
    [AGAIN] = {"the same 300 again, each", "ns", 0.5},
    [HOT] = {"one hot address", "ns", 0.5},
    [PRINT] = {"print a warm 30-frame stack", "us", 0.1},
};

struct side {
    void (*name)(uintptr_t pc);
    void (*print)(size_t stack);
};

struct result {
    double figures[ROW_COUNT];
    size_t frame_count; /* With lines, among the scattered addresses. */
};

static uintptr_t sites[SITE_COUNT];
static size_t frame_count;

/* ---- Ours ---- */

static void our_name(uintptr_t pc)
{
    static sc_place place;
    sc_symbolize(&place, pc, SC_EXACT_PC, 0);
    frame_count += place.frame_count && place.frames[0].line ? place.frame_count : 0;
}

static void our_print(size_t stack)
{
    static sc_depot depot;
    static sc_stack_id ids[STACK_COUNT];
    static sc_writer writer;
    if (!ids[stack]) {
        uintptr_t return_addresses[STACK_DEPTH];
        for (size_t i = 0; i < STACK_DEPTH; i++)
            return_addresses[i] = sites[stack * STACK_DEPTH + i] + 1;
        ids[stack] = sc_depot_put(&depot, return_addresses, STACK_DEPTH);
        if (stack == 0)
            writer = sc_writer_to_fd(open("/dev/null", O_WRONLY));
    }
    sc_print_stack(&writer, &depot, ids[stack]);
}

/* ---- The peer ---- */

static void ignore_error(void *context, const char *message, int number)
{
    (void)context, (void)message, (void)number;
}

static int take_frame(void *out, uintptr_t pc, const char *file, int line, const char *name)
{
    char *demangled = name && name[0] == '_' ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    frame_count += line != 0;
    if (out)
        fprintf(out, "    #%zu 0x%" PRIxPTR " in %s %s:%d\n", frame_count % STACK_DEPTH, pc,
                demangled ? demangled
                : name    ? name
                          : "??",
                file ? file : "??", line);
    free(demangled);
    return 0;
}

static void peer_visit(uintptr_t pc, FILE *out)
{
    static struct backtrace_state *state;
    if (!state)
        state = backtrace_create_state(NULL, 1, ignore_error, NULL);
    backtrace_pcinfo(state, pc, take_frame, ignore_error, out);
}

static void peer_name(uintptr_t pc)
{
    peer_visit(pc, NULL);
}

static void peer_print(size_t stack)
{
    static FILE *out;
    if (!out)
        out = fopen("/dev/null", "w");
    for (size_t i = 0; i < STACK_DEPTH; i++)
        peer_visit(sites[stack * STACK_DEPTH + i], out);
    fflush(out);
}

/* ---- Measuring ---- */

static double cpu_ms(void)
{
    return 1e3 * (double)clock() / CLOCKS_PER_SEC;
}

/* Returns the nanoseconds for one lookup, or one print, of a row. */
static double time_warm_row(struct side side, enum row row)
{
    double samples[ROUNDS];
    size_t count = row == PRINT ? STACK_COUNT : SITE_COUNT;
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (size_t i = 0; i < count; i++) {
            if (row == PRINT)
                side.print(i);
            else
                side.name(sites[row == HOT ? round : i]);
        }
        samples[round] = (now_ns() - start) / (double)count;
    }
    return median(samples, ROUNDS);
}

static void measure_side(struct side side, struct result *result)
{
    double start = cpu_ms();
    side.name(sites[0]);
    result->figures[FIRST_FRAME] = cpu_ms() - start;
    for (size_t i = 1; i < SITE_COUNT; i++)
        side.name(sites[i]);
    result->figures[SCATTERED] = cpu_ms() - start;
    result->frame_count = frame_count;
    result->figures[AGAIN] = time_warm_row(side, AGAIN);
    result->figures[HOT] = time_warm_row(side, HOT);
    result->figures[PRINT] = time_warm_row(side, PRINT) / 1e3;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    result->figures[PEAK_MEMORY] = (double)usage.ru_maxrss / 1024;
}

static bool measure_in_child(struct side side, struct result *result)
{
    pid_t child = fork();
    if (child == 0) {
        measure_side(side, result);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool load_sites(const char *library, const char *addresses)
{
    struct link_map *object;
    void *handle = dlopen(library, RTLD_LAZY);
    FILE *list = fopen(addresses, "r");
    if (!handle || !list || dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0)
        return false;
    size_t count = 0;
    for (char line[64]; count < SITE_COUNT && fgets(line, sizeof line, list); count++)
        sites[count] = object->l_addr + strtoull(line, NULL, 16);
    fclose(list);
    return count == SITE_COUNT;
}

int main(int argc, char **argv)
{
    struct result *ours = mmap(NULL, 2 * sizeof *ours, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0),
                  *peer = ours + 1;
    bool has_peer = argc == 3;
    if (argc < 3 || !load_sites(argv[1], argv[2]) ||
        !measure_in_child((struct side){our_name, our_print}, ours) ||
        (has_peer && !measure_in_child((struct side){peer_name, peer_print}, peer))) {
        fputs("usage: symbolize LIBRARY ADDRESSES [ours], with 300 addresses\n", stderr);
        return 2;
    }
    const char *library = basename(argv[1]);
    printf("%s: %zu frames with lines, libbacktrace %zu\n", library, ours->frame_count,
           peer->frame_count);
    for (size_t row = 0; row < ROW_COUNT; row++) {
        char what[100];
        snprintf(what, sizeof what, "%s: %s", library, rows[row].what);
        if (has_peer)
            print_cost(what, ours->figures[row], "libbacktrace", peer->figures[row], rows[row].unit,
                       rows[row].target);
        else
            printf("%s: %.4g %s\n", what, ours->figures[row], rows[row].unit);
    }
    return 0;
}
