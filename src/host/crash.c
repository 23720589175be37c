/* Describes signals, and prints every thread's stack. Nothing is printed while the world is
 * stopped, since the reader of the report's pipe may be one of the stopped threads. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "output/out.h"
#include "platform/cpu.h"
#include "report/report.h"
#include "unwind/unwind.h"

#include <sancommon/crash.h>
#include <sancommon/hooks.h>
#include <sancommon/world.h>

enum {
    /* An access is at the stack pointer if it is this near. A push or a probe is below it, and a
     * large frame's locals are above it. */
    NEAR_BELOW_SP_BYTES = 64 << 10,
    NEAR_ABOVE_SP_BYTES = 64 << 10,
    /* The most by which a frame is taken to reach past the end of the thread's stack. */
    MOST_OVERFLOW_BYTES = 256 << 20
};

/* ---- One signal ---- */

static const char *name_of_signal(int number)
{
#define NAMED(name) [SIG##name] = #name
    static const char *const names[] = {
        NAMED(HUP),    NAMED(INT),  NAMED(QUIT),   NAMED(ILL),  NAMED(TRAP), NAMED(ABRT),
        NAMED(BUS),    NAMED(FPE),  NAMED(USR1),   NAMED(SEGV), NAMED(USR2), NAMED(PIPE),
        NAMED(ALRM),   NAMED(TERM), NAMED(STKFLT), NAMED(URG),  NAMED(XCPU), NAMED(XFSZ),
        NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),  NAMED(IO),   NAMED(PWR),  NAMED(SYS),
    };
#undef NAMED
    bool is_named = number > 0 && (size_t)number < SCI_COUNT(names) && names[number];
    return is_named ? names[number] : "UNKNOWN SIGNAL";
}

/* A fiber's bounds are not known, so there the sign is a fault at a stack pointer that has no
 * usable memory beside it. */
static bool is_stack_overflow(const sc_signal_description *signal)
{
    struct sci_thread *self = sci_own_thread();
    struct sci_span own = self ? sci_remembered_stack(sci_host_of(self)) : (struct sci_span){0};
    uintptr_t address = signal->address, sp = signal->stack_pointer;
    if (address == signal->pc || address + NEAR_BELOW_SP_BYTES < sp)
        return false;
    if (sci_span_holds(own, sp))
        return address < own.end;
    if (sp < own.start && own.start - sp < MOST_OVERFLOW_BYTES && address < own.start &&
        !sci_os_page_is_readable(sp & -(uintptr_t)SCI_PAGE_BYTES))
        return true;
    return address < sp + NEAR_ABOVE_SP_BYTES &&
           (address < sp ? sp - address <= SCI_PAGE_BYTES
                         : !sci_os_page_is_readable(sp & -(uintptr_t)SCI_PAGE_BYTES));
}

sc_signal_description sc_describe_signal(const void *info, const void *context)
{
    static const sc_access accesses[] = {[SCI_ACCESS_UNKNOWN] = SC_ACCESS_UNKNOWN,
                                         [SCI_ACCESS_READ] = SC_ACCESS_READ,
                                         [SCI_ACCESS_WRITE] = SC_ACCESS_WRITE};
    const siginfo_t *details = info;
    int number = details->si_signo;
    uintptr_t registers[SCI_REGISTER_COUNT];
    sc_signal_description signal = {
        .number = number,
        .kind = name_of_signal(number),
        .is_fault = details->si_code > 0 && SCI_MASK_OF(number) & ~SCI_HELD_OFF_SIGNALS,
        .pc = sci_os_context_registers(context, registers),
        .stack_pointer = sci_os_context_sp(context),
    };
    if (details->si_code == SI_USER || details->si_code == SI_TKILL || details->si_code == SI_QUEUE)
        signal.sender = (uint64_t)details->si_pid;
    signal.has_address = signal.is_fault && details->si_code != SI_KERNEL;
    if (!signal.has_address)
        return signal;
    signal.address = (uintptr_t)details->si_addr;
    if (number == SIGSEGV || number == SIGBUS)
        signal.access = accesses[sci_os_context_access(context)];
    if (number == SIGSEGV && is_stack_overflow(&signal))
        signal.kind = "stack-overflow";
    return signal;
}

static void start_signal_line(struct sci_out *out)
{
    sci_out_format(out, "==%llu==", (unsigned long long)sci_os_process_id());
}

static void print_signal_line(struct sci_out *out, const char *line)
{
    start_signal_line(out);
    sci_out_format(out, "%s\n", line);
}

static void print_cause_of_memory_fault(struct sci_out *out, const sc_signal_description *signal)
{
    static const char *const causes[] = {
        [SC_ACCESS_UNKNOWN] = "The signal is caused by a UNKNOWN memory access.",
        [SC_ACCESS_READ] = "The signal is caused by a READ memory access.",
        [SC_ACCESS_WRITE] = "The signal is caused by a WRITE memory access.",
    };
    print_signal_line(out, causes[signal->access]);
    if (!signal->has_address)
        print_signal_line(out, "Hint: the CPU gave no address. A wild pointer may be the cause.");
    else if (signal->address == signal->pc)
        print_signal_line(out,
                          signal->pc < SCI_PAGE_BYTES
                              ? "Hint: pc points to the zero page."
                              : "Hint: pc is in no executable code. A wild jump may be the cause.");
    else if (signal->address < SCI_PAGE_BYTES)
        print_signal_line(out, "Hint: address points to the zero page.");
}

sc_status sc_print_signal(sc_writer *writer, const char *tool, const sc_signal_description *signal,
                          sc_thread_id thread)
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    start_signal_line(&out);
    sci_out_format(&out, "ERROR: %s: %s on ", tool, signal->kind);
    bool is_overflow = sci_string_equals(signal->kind, "stack-overflow");
    sci_out_text(&out, is_overflow ? "address" : "unknown address");
    if (signal->has_address)
        sci_out_format(&out, " 0x%012llx", (unsigned long long)signal->address);
    sci_out_format(&out, " (pc 0x%012llx sp 0x%012llx", (unsigned long long)signal->pc,
                   (unsigned long long)signal->stack_pointer);
    if (thread != SC_THREAD_NONE)
        sci_out_format(&out, " T%lld", (long long)sc_thread_number(thread));
    sci_out_text(&out, ")\n");
    if (signal->is_fault && !is_overflow && (signal->number == SIGSEGV || signal->number == SIGBUS))
        print_cause_of_memory_fault(&out, signal);
    if (signal->sender) {
        start_signal_line(&out);
        sci_out_format(&out, "The signal was sent by process %llu.\n",
                       (unsigned long long)signal->sender);
    }
    return sci_out_end(&out);
}

/* ---- Every thread ---- */

struct walked_thread {
    sci_os_id os_id;
    sc_thread_id id;
    char name[SCI_THREAD_NAME_BYTES]; /* Taken now, since it may end before it is printed. */
    bool was_stopped, is_whole;
    sci_generation generation;
    size_t first_pc, pc_count;
};

struct thread_walks {
    struct sci_array threads, pcs;
    struct walked_thread *newest;
    size_t lost_count;
};

/* Each is kept as a return address, from which a report steps back by one. */
static bool keep_walked_frame(uintptr_t pc, bool is_exact, sci_generation generation,
                              void *argument)
{
    struct thread_walks *walks = argument;
    uintptr_t *kept = sci_array_add(&walks->pcs, sizeof pc, 1);
    if (!kept)
        return false;
    *kept = pc + is_exact;
    walks->newest->pc_count++;
    walks->newest->generation = SCI_MAX(walks->newest->generation, generation);
    return true;
}

/* A runaway recursion is walked to its root, where the frames that began it are. */
static void walk_one_thread(struct thread_walks *walks, const sc_stopped_thread *stopped)
{
    const void *context = stopped->context;
    struct walked_thread *thread = walks->newest =
        sci_array_add(&walks->threads, sizeof *thread, 1);
    walks->lost_count += !thread;
    if (!thread)
        return;
    *thread = (struct walked_thread){.os_id = stopped->os_id,
                                     .id = stopped->id,
                                     .was_stopped = context != NULL,
                                     .first_pc = walks->pcs.count};
    sci_os_thread_name(thread->os_id, thread->name);
    thread->is_whole = context && sci_unwind_each(context, keep_walked_frame, walks);
}

static void walk_all_threads(void *walks, const sc_world *world)
{
    for (size_t i = 0; i < world->thread_count; i++)
        walk_one_thread(walks, &world->threads[i]);
}

static sc_status print_walked_thread(sc_writer *writer, const struct walked_thread *thread,
                                     const uintptr_t *all_pcs)
{
    struct sci_out out;
    struct sci_report report;
    sci_report_begin(&report, &out, writer);
    report.is_json = false;
    sci_out_text(&out, "Thread ");
    if (thread->id != SC_THREAD_NONE)
        sci_out_format(&out, "T%lld/", (long long)sc_thread_number(thread->id));
    sci_out_format(&out, "%llu", (unsigned long long)thread->os_id);
    if (*thread->name) {
        sci_out_text(&out, " (");
        sci_out_escaped(&out, thread->name);
        sci_out_text(&out, ")");
    }
    sci_out_text(&out, ":\n");
    if (thread->was_stopped)
        sci_report_stack(
            &report, (struct sci_stack){.pcs = thread->pc_count ? all_pcs + thread->first_pc : NULL,
                                        .end = thread->pc_count,
                                        .is_cut = !thread->is_whole,
                                        .generation = thread->generation});
    else
        sci_out_text(&out, "incomplete: it did not stop in time\n");
    sci_out_text(&out, "\n");
    return sci_report_end(&report);
}

static void note_first_failure(sc_status *first, sc_status status)
{
    *first = *first != SC_OK ? *first : status;
}

sc_status sc_print_all_threads(sc_writer *writer, sc_registry *registry, sc_depot *depot,
                               const void *context)
{
    ucontext_t here = {0};
    sci_os_capture_context(&here);
    sc_stop_options options = {.registry = registry, .context = context ? context : &here};
    struct thread_walks walks = {0};
    if (registry)
        sc_registry_refresh(registry);
    sc_status stop_status = sc_stop_world(&options, walk_all_threads, &walks), status = SC_OK;
    if (stop_status != SC_OK)
        walk_one_thread(&walks, &(sc_stopped_thread){.os_id = sci_os_thread_id(),
                                                     .id = sc_registry_self(registry),
                                                     .context = options.context});

    sc_report_begin();
    const struct walked_thread *threads = walks.threads.items;
    for (size_t i = 0; i < walks.threads.count; i++)
        note_first_failure(&status, print_walked_thread(writer, &threads[i], walks.pcs.items));
    if (stop_status != SC_OK)
        sc_printf(writer, "incomplete: the other threads could not be stopped: %s\n\n",
                  sc_status_text(stop_status));
    if (walks.lost_count > 0)
        sc_printf(writer, "incomplete: there was no room for %zu threads\n\n", walks.lost_count);
    if (registry)
        note_first_failure(&status, sc_print_thread_history(writer, registry, depot));
    sc_report_end();
    sci_array_release(&walks.threads);
    sci_array_release(&walks.pcs);
    return status != SC_OK ? status : stop_status;
}

/* ---- The summary ---- */

static bool print_summary_frame(void *out, uintptr_t pc, const sc_frame *frame,
                                const sc_place *place)
{
    (void)pc;
    if (frame->file) {
        sci_out_text(out, " ");
        sci_out_escaped(out, frame->file);
        if (frame->line)
            sci_out_format(out, ":%u", frame->line);
        if (frame->line && frame->column)
            sci_out_format(out, ":%u", frame->column);
    } else if (place->module) {
        sci_out_text(out, " (");
        sci_out_escaped(out, place->module);
        sci_out_format(out, "+0x%llx)", (unsigned long long)place->module_offset);
    }
    if (frame->function) {
        sci_out_text(out, " in ");
        sci_out_escaped(out, frame->function);
    }
    return false;
}

sc_status sc_print_summary(sc_writer *writer, const char *tool, const char *kind, sc_depot *depot,
                           sc_stack_id stack)
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    sci_out_format(&out, "SUMMARY: %s: %s", tool, kind);
    sc_visit_frames(depot, stack, writer ? writer->options : NULL, print_summary_frame, &out);
    sci_out_text(&out, "\n");
    return sci_out_end(&out);
}
