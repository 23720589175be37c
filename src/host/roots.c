/* Finds the memory outside the heap in which a program may keep pointers, and reads it safely. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "base/checked_read.h"
#include "host/world.h"
#include "modules/modules.h"
#include "unwind/walk.h"

size_t sc_read_memory(uintptr_t address, void *out, size_t size)
{
    return sci_read_checked(address, out, size);
}

void sc_visit_readable(sc_range range, sc_range_visitor *visit, void *context)
{
    uintptr_t start = sci_align_up(range.start, sizeof(uintptr_t));
    uintptr_t end = range.end & -sizeof(uintptr_t);
    for (uintptr_t at = start; range.start <= at && at < end;) {
        uintptr_t page = at & -(uintptr_t)SCI_PAGE_BYTES;
        uintptr_t next = end - page > SCI_PAGE_BYTES ? page + SCI_PAGE_BYTES : end;
        bool is_readable = sci_os_page_is_readable(page);
        uintptr_t readable_end = is_readable ? next : at;
        if ((!is_readable || next == end) && readable_end > start)
            visit(context, (sc_range){start, readable_end});
        start = is_readable ? start : next;
        at = next;
    }
}

/* ---- Modules ---- */

struct segment_walk {
    sc_segment_visitor *visit;
    void *context;
};

static bool visit_segments_of(const struct sci_module *module, void *argument)
{
    const struct segment_walk *walk = argument;
    for (size_t i = 0; i < module->segment_count; i++) {
        uint32_t flags = module->segments[i].flags;
        sc_segment segment = {
            .range = sci_range_of(module->segments[i].span),
            .is_readable = flags & PF_R,
            .is_writable = flags & PF_W,
            .is_executable = flags & PF_X,
            .module = module->path,
            .module_range = sci_range_of(module->span),
            .module_bias = module->bias,
        };
        if (!walk->visit(walk->context, &segment))
            return false;
    }
    return true;
}

sc_status sc_visit_modules(sc_segment_visitor *visit, void *context)
{
    return sci_modules_visit(visit_segments_of, &(struct segment_walk){visit, context});
}

/* ---- Roots ---- */

struct root_walk {
    sc_root_visitor *visit;
    void *context;
    /* Of the range that is being visited. */
    sc_root_kind kind;
    const sc_stopped_thread *thread;
};

static void visit_readable_root(void *argument, sc_range range)
{
    const struct root_walk *walk = argument;
    walk->visit(walk->context, walk->kind, range, walk->thread);
}

static void visit_root(struct root_walk *walk, sc_root_kind kind, struct sci_span span)
{
    walk->kind = kind;
    sc_visit_readable(sci_range_of(span), visit_readable_root, walk);
}

static bool visit_module_root(void *walk, const sc_segment *segment)
{
    if (segment->is_writable)
        visit_root(walk, SC_ROOT_MODULE,
                   (struct sci_span){segment->range.start, segment->range.end});
    return true;
}

static void visit_dynamic_tls_root(void *walk, struct sci_span span)
{
    visit_root(walk, SC_ROOT_DYNAMIC_TLS, span);
}

static void visit_mapping_root(void *walk, struct sci_span span)
{
    visit_root(walk, SC_ROOT_MAPPING, span);
}

/* Nothing says where a fiber's stack ends, so this walks its frames. A walk may stop short, hence
 * the least size. A step down, or a very long one, leads to another stack. */
static uintptr_t end_of_fiber_in_use(const sc_stopped_thread *thread)
{
    enum { LEAST_FIBER_BYTES = 32 << 10, LARGEST_FIBER_FRAME_BYTES = 8 << 20 };
    uintptr_t end = thread->stack_pointer;
    struct sci_walk walk;
    sci_walk_start(&walk, thread->context, (struct sci_frame){0});
    while (walk.state == SCI_WALK_GOES_ON && walk.frame.sp - end <= LARGEST_FIBER_FRAME_BYTES) {
        end = walk.frame.sp;
        sci_walk_pass_frame(&walk, 0);
    }
    return SCI_MAX(end, thread->stack_pointer + LEAST_FIBER_BYTES);
}

static void visit_stack_roots(struct root_walk *walk, const sc_stopped_thread *thread)
{
    const struct sci_host_thread *host = thread->parked->host;
    uintptr_t sp = thread->stack_pointer;
    uintptr_t lowest =
        thread->parked->was_interrupted ? sci_os_context_stack_in_use(thread->context) : sp;
    struct sci_span own = {thread->stack.start, thread->stack.end};
    if (sci_span_holds(own, sp)) {
        visit_root(walk, SC_ROOT_STACK, (struct sci_span){lowest, own.end});
        return;
    }
    /* Where the thread left its own stack is not known, so all of that counts. */
    visit_root(walk, SC_ROOT_STACK, own);
    uintptr_t end;
    if (host && sci_span_holds(host->program_stack, sp))
        end = host->program_stack.end;
    else if (host && sci_span_holds(host->library_stack, sp))
        end = host->library_stack.end;
    else
        end = end_of_fiber_in_use(thread);
    visit_root(walk, SC_ROOT_STACK, (struct sci_span){lowest, end});
}

static void visit_thread_roots(struct root_walk *walk, const sc_stopped_thread *thread)
{
    walk->thread = thread;
    visit_root(walk, SC_ROOT_REGISTERS, sci_os_context_general_registers(thread->context));
    visit_root(walk, SC_ROOT_REGISTERS, sci_os_context_vector_registers(thread->context));
    visit_stack_roots(walk, thread);
    if (!thread->parked->host)
        return;
    visit_root(walk, SC_ROOT_STATIC_TLS, (struct sci_span){thread->tls.start, thread->tls.end});
    sci_os_visit_dynamic_tls(thread->parked->storage, visit_dynamic_tls_root, walk);
    visit_root(walk, SC_ROOT_KEY_VALUES, thread->parked->key_values);
}

sc_status sci_visit_roots(const sc_world *world, bool wants_mappings, sc_root_visitor *visit,
                          void *context)
{
    struct root_walk walk = {.visit = visit, .context = context};
    sc_status status = sc_visit_modules(visit_module_root, &walk);
    /* It outlasts the main thread, on whose stack it lies, and putenv stores pointers there. */
    visit_root(&walk, SC_ROOT_MODULE, sci_os_first_environment());
    /* The thread hooks make a thread's pthread_t its user id. One that seems to be running may have
     * ended unseen, as any does after the library's destructor. */
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(world->registry, &cursor, &info);)
        if ((info.state == SC_THREAD_RUNNING || info.state == SC_THREAD_FINISHED) && info.user_id)
            visit_root(&walk, SC_ROOT_RESULT, sci_os_descriptor_span(info.user_id));
    for (size_t i = 0; i < world->thread_count; i++)
        if (world->threads[i].state != SC_NOT_STOPPED)
            visit_thread_roots(&walk, &world->threads[i]);
    walk.thread = NULL;
    if (wants_mappings && !sci_visit_program_mappings(visit_mapping_root, &walk))
        return SC_TRUNCATED;
    return status;
}

sc_status sc_visit_roots(const sc_world *world, sc_root_visitor *visit, void *context)
{
    return sci_visit_roots(world, true, visit, context);
}
