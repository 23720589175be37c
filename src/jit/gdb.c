/* Publishes announced code through the GDB JIT interface.
 * A debugger finds the two symbols below by name. It reads the list when it attaches, and follows
 * changes with a breakpoint in the function. Their layout is fixed by GDB's manual.
 *
 * The names may bind to another JIT's definitions, and nothing locks a list that two JITs share. So
 * entries only go on this copy's own list. Changes are signalled through whatever the names bind
 * to, since gdb reads the program's descriptor in place of a library's. */
#include "jit/jit.h"

struct gdb_entry {
    struct gdb_entry *next, *previous;
    const uint8_t *object;
    uint64_t object_bytes;
};

enum gdb_action { GDB_REGISTER = 1, GDB_UNREGISTER };

struct gdb_descriptor {
    uint32_t version, action;
    struct gdb_entry *changed, *first;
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

static void tell_gdb(enum gdb_action action, struct gdb_entry *entry)
{
    __jit_debug_descriptor.changed = entry;
    __jit_debug_descriptor.action = action;
    __jit_debug_register_code();
}

static void unpublish_from_gdb(struct sci_jit_code *code)
{
    struct gdb_entry *entry = (void *)code->published.bytes;
    *(entry->previous ? &entry->previous->next : &own_gdb_descriptor.first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    tell_gdb(GDB_UNREGISTER, entry);
    sci_jit_give_back(&code->published);
}

static sc_status publish_to_gdb(const void *address, size_t unused)
{
    (void)unused;
    struct sci_jit_range *range = sci_jit_live_range((uintptr_t)address);
    if (!range)
        return SC_NOT_FOUND;
    struct sci_jit_code *code = range->code;
    if (code->published.bytes)
        return SC_ALREADY_EXISTS;

    struct sci_jit_buffer object = {0};
    if (!code->is_object)
        sci_jit_emit_object(&object, range);
    code->published.size_bytes = sizeof(struct gdb_entry) + object.size_bytes;
    if (!sci_jit_take(&code->published))
        return SC_NO_MEMORY;
    struct gdb_entry *entry = (void *)code->published.bytes;
    object =
        code->is_object ? code->description : (struct sci_jit_buffer){(uint8_t *)(entry + 1), 0};
    if (!code->is_object)
        sci_jit_emit_object(&object, range);

    *entry = (struct gdb_entry){own_gdb_descriptor.first, NULL, object.bytes, object.size_bytes};
    /* A debugger may attach at any instruction, so the entry is whole before it is in the list. */
    atomic_signal_fence(memory_order_release);
    if (entry->next)
        entry->next->previous = entry;
    own_gdb_descriptor.first = entry;
    sci_jit_unpublish = unpublish_from_gdb;
    tell_gdb(GDB_REGISTER, entry);
    return SC_OK;
}

sc_status sc_jit_publish(const void *address)
{
    return sci_jit_make_change(publish_to_gdb, address, 0);
}
