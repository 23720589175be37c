/* Publishes announced code through the GDB JIT interface.
 * A debugger finds the two symbols below by name. It reads the list when it attaches, and follows
 * changes with a breakpoint in the function. Their layout is fixed by GDB's manual.
 *
 * The names may bind to another JIT's definitions, and nothing locks a list that two JITs share. So
 * entries only go on this copy's own list. Changes are signalled through whatever the names bind
 * to, since gdb reads the program's descriptor in place of a library's. Where the other
 * definitions are decides what gdb sees:
 *
 * - In a shared object that binds to its own: the code of both.
 * - Exported by the program, or global in our module: both, but a gdb that attaches later misses
 *   what we published before.
 * - In a shared object that binds to ours: both. That JIT then changes our list, so its changes
 *   must not run beside sc_jit_publish or the withdrawal of published code.
 * - Static in our module: the code of only one.
 * - In the program, while a shared object uses a pair of its own: gdb 13 sees only the program's
 *   code. Exporting the program's symbols cures that for this library. */
#include "jit/record.h"

/* GDB's struct jit_code_entry. For code that was announced as a function, the object that we build
 * lies behind the entry. For code that came as an object, the entry points to the record's copy. */
struct sci_gdb_entry {
    struct sci_gdb_entry *next_entry, *prev_entry;
    const uint8_t *symfile_addr;
    uint64_t symfile_size;
};

enum gdb_action { JIT_REGISTER_FN = 1, JIT_UNREGISTER_FN };

/* GDB's struct jit_descriptor. */
struct gdb_descriptor {
    uint32_t version, action_flag;
    struct sci_gdb_entry *relevant_entry, *first_entry;
};

static struct gdb_descriptor own_gdb_descriptor = {.version = 1};

/* Weak, so that a program with another JIT's definitions still links. Not hidden, so that a
 * stripped file can keep them as exports. */
#define GDB_SYMBOL __attribute__((weak, used, visibility("default")))

GDB_SYMBOL extern struct gdb_descriptor __jit_debug_descriptor
    __attribute__((alias("own_gdb_descriptor")));

GDB_SYMBOL void __jit_debug_register_code(void);
SCI_NOINLINE void __jit_debug_register_code(void)
{
    /* The debugger reads memory here, so no call and no earlier store may be optimized away. */
    __asm__ volatile("" : : "r"(&__jit_debug_descriptor) : "memory");
}

static void tell_gdb(enum gdb_action action, struct sci_gdb_entry *entry)
{
    __jit_debug_descriptor.relevant_entry = entry;
    __jit_debug_descriptor.action_flag = action;
    __jit_debug_register_code();
}

static void unpublish_from_gdb(struct sci_jit_code *code)
{
    struct sci_gdb_entry *entry = code->published;
    code->published = NULL;
    *(entry->prev_entry ? &entry->prev_entry->next_entry : &own_gdb_descriptor.first_entry) =
        entry->next_entry;
    if (entry->next_entry)
        entry->next_entry->prev_entry = entry->prev_entry;
    tell_gdb(JIT_UNREGISTER_FN, entry);
    sci_jit_give_back(entry,
                      sizeof *entry + (code->kind == SCI_JIT_OBJECT ? 0 : entry->symfile_size));
}

/* Mends the list after a fork cut another thread's change short. One store changes the forward
 * links, so only the backward ones can be wrong. */
static void repair_gdb_list(void)
{
    struct sci_gdb_entry *previous = NULL;
    for (struct sci_gdb_entry *entry = own_gdb_descriptor.first_entry; entry;
         entry = entry->next_entry) {
        entry->prev_entry = previous;
        previous = entry;
    }
}

/* Returns an entry that is on no list, or NULL if memory runs out. */
static struct sci_gdb_entry *make_gdb_entry(struct sci_jit_range *range)
{
    struct sci_jit_buffer *built = &sci_jit_draft.description; /* Borrowed as scratch. */
    bool is_function = range->code->kind == SCI_JIT_FUNCTION;
    if (is_function)
        sci_jit_emit_object(built, range->code, sci_jit_span(range));
    size_t built_bytes = built->array.count;
    struct sci_gdb_entry *entry =
        built->has_failed ? NULL : sci_jit_take(sizeof *entry + built_bytes);
    if (!entry)
        return NULL;
    struct sci_jit_piece object = {(uint8_t *)(entry + 1), built_bytes};
    if (is_function)
        sci_copy(object.bytes, built->array.items, built_bytes);
    else
        object = *sci_jit_object(range->code);
    *entry =
        (struct sci_gdb_entry){.symfile_addr = object.bytes, .symfile_size = object.size_bytes};
    return entry;
}

static sc_status publish_to_gdb(uintptr_t address)
{
    static const struct sci_jit_debugger gdb = {unpublish_from_gdb, repair_gdb_list};
    struct sci_jit_range *range = sci_jit_live_range(address);
    if (!range)
        return SC_NOT_FOUND;
    if (range->code->published)
        return SC_ALREADY_EXISTS;
    struct sci_gdb_entry *entry = make_gdb_entry(range);
    if (!entry)
        return SC_NO_MEMORY;
    sci_jit_debugger = &gdb;
    entry->next_entry = own_gdb_descriptor.first_entry;
    /* Release: its partner is a debugger, which may stop this thread at any instruction. So the
     * entry is whole before it is in the list. */
    atomic_signal_fence(memory_order_release);
    if (entry->next_entry)
        entry->next_entry->prev_entry = entry;
    own_gdb_descriptor.first_entry = entry;
    tell_gdb(JIT_REGISTER_FN, entry);
    range->code->published = entry;
    return SC_OK;
}

sc_status sc_jit_publish(const void *address)
{
    enum sci_lock_result locked = sci_jit_lock();
    if (!sci_lock_was_acquired(locked))
        return SC_REENTERED;
    return sci_jit_unlock(locked, publish_to_gdb((uintptr_t)address));
}
