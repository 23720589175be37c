/* Times the printing of a stack whose names are already known, beside libbacktrace with printf,
 * and the matching of a stack against few and many suppressions. */
#include "measure.h"

#include <sancommon/report.h>
#include <sancommon/suppressions.h>
#include <sancommon/unwind.h>

#include <backtrace.h>
#include <cstdio>
#include <cstdlib>
#include <cxxabi.h>
#include <map>
#include <string>
#include <vector>

namespace bench
{

enum { SAMPLES = 9, DEPTH = 30 };

sc_depot depot;
sc_stack_id stack;

#if __has_attribute(noipa)
#define OWN_FRAME __attribute__((noipa))
#else
#define OWN_FRAME __attribute__((noinline))
#endif

/* Names of about 40 bytes, and of about 200. */
template <unsigned level> struct Stage {
    template <class Data> OWN_FRAME static unsigned run(Data &data)
    {
        if constexpr (level == 1)
            return stack = sc_depot_capture(&depot, 0);
        else
            return Stage<level - 1>::run(data) + 1;
    }
};

/* Keeps only the frames of Stage, so that both sides print the same ones. */
template <class Data> std::vector<uintptr_t> take_stack()
{
    Data data{};
    Stage<DEPTH>::run(data);
    std::vector<uintptr_t> pcs(DEPTH);
    sc_depot_get(&depot, stack, pcs.data(), DEPTH);
    stack = sc_depot_put(&depot, pcs.data(), DEPTH);
    return pcs;
}

template <class Work> double sample_us(unsigned rounds, Work work)
{
    work();
    double start = now_ns();
    for (unsigned round = 0; round < rounds; round++)
        work();
    return (now_ns() - start) / rounds / 1e3;
}

FILE *sink;
unsigned frame_number;

int print_peers_frame(void *, uintptr_t pc, const char *file, int line, const char *name)
{
    char *demangled = abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
    if (!demangled)
        std::abort();
    std::fprintf(sink, "    #%u %p in %s %s:%d\n", frame_number++, reinterpret_cast<void *>(pc),
                 demangled, file, line);
    std::free(demangled);
    return 0;
}

void compare_printing(const char *what, const std::vector<uintptr_t> &pcs)
{
    static backtrace_state *state = backtrace_create_state(nullptr, 1, nullptr, nullptr);
    sc_writer writer = sc_writer_to_fd(fileno(sink));
    double ours[SAMPLES], peers[SAMPLES];
    for (unsigned turn = 0; turn < SAMPLES; turn++) {
        ours[turn] = sample_us(1000, [&] { sc_print_stack(&writer, &depot, stack); });
        peers[turn] = sample_us(200, [&] {
            frame_number = 0;
            for (uintptr_t pc : pcs)
                backtrace_pcinfo(state, pc - 1, print_peers_frame, nullptr, nullptr);
            std::fflush(sink);
        });
    }
    print_cost(what, median(ours, SAMPLES), "libbacktrace", median(peers, SAMPLES), "us", 0.1);
}

/* The patterns share most of their text with each other and with the frames, but match none. */
void add_suppressions(sc_suppressions *suppressions, unsigned first, unsigned count)
{
    static const char *const forms[] = {"leak:bench::Stage<%uu>::stop\n", "leak:^libplugin%u.so$\n",
                                        "leak:std::allocator<*>::grow_%u(\n",
                                        "leak:tests/bench/*/file%u.cpp\n", "leak:fn%u\n"};
    std::string text;
    for (unsigned number = first; number < first + count; number++) {
        char line[80];
        sc_snprintf(line, sizeof line, forms[number % std::size(forms)], number);
        text += line;
    }
    if (sc_suppressions_parse(suppressions, text.data(), text.size(), nullptr) != SC_OK)
        std::abort();
}

/* Returns the cost of a stack whose frames have not met the lines before. A match is quicker after
 * that, so each sample has its own set, whose last line is added once the set is warm. */
double suppression_us(unsigned line_count)
{
    double first[SAMPLES], again[SAMPLES];
    for (unsigned turn = 0; turn < SAMPLES; turn++) {
        sc_suppressions suppressions = {};
        auto match = [&] {
            if (sc_suppressions_match_stack(&suppressions, "leak", &depot, stack))
                std::abort();
        };
        add_suppressions(&suppressions, 0, line_count - 1);
        again[turn] = sample_us(100, match);
        add_suppressions(&suppressions, line_count - 1, 1);
        double start = now_ns();
        match();
        first[turn] = (now_ns() - start) / 1e3;
        sc_suppressions_destroy(&suppressions);
    }
    double us = median(first, SAMPLES);
    std::printf("  a stack against %u suppressions: %.1f us at first, then %.1f us\n", line_count,
                us, median(again, SAMPLES));
    return us;
}

} // namespace bench

int main()
{
    using namespace bench;
    sink = std::fopen("/dev/null", "w");
    compare_printing("print 30 frames with short names", take_stack<int>());
    compare_printing("print 30 frames with long names",
                     take_stack<std::map<int, std::vector<char>>>());
    double few = suppression_us(10), many = suppression_us(10000);
    print_at_most("10,000 suppressions over 10", many / few, 2);
}
