/* The functions that -fsanitize=thread makes the compiler call. Only those that the library needs
 * are here, so an operation that the scheduler does not model, such as a fence, fails to link. */
#include "models/scheduler/scheduler.h"
#include "process/hooks.h"
#include "process/lock.h"

#include <inttypes.h>
#include <string.h>

/* Declares a function under the name that the compiler calls, and starts its definition. */
#define HOOK(type, name, ...)                               \
    type hook_##name(__VA_ARGS__) __asm__("__tsan_" #name); \
    type hook_##name(__VA_ARGS__)
#define CALLER() __builtin_return_address(0)

enum { LOADS_BEFORE_SPINNING = 2 };

static void access_plainly(const void *address, size_t size_bytes, enum access_kind kind)
{
    if (kind == ACCESS_WRITES)
        take_step(current_case->splits_plain_stores);
    check_access(address, size_bytes, kind);
}

/* A thread that keeps loading one object is spinning. It is preempted only in its first turns. */
static void step_to_load(const volatile void *address)
{
    /* These are read often and set once, so steps there would add many runs and show little. */
    if ((uintptr_t)address - (uintptr_t)sci_hook_table < sizeof sci_hook_table ||
        address == &sci_lock_checker)
        return;
    bool repeats = running->last_load == (const void *)address;
    running->repeated_loads = repeats ? running->repeated_loads + 1 : 0;
    take_step(running->repeated_loads < LOADS_BEFORE_SPINNING);
    running->last_load = (const void *)address;
}

static void step_to_store(void)
{
    running->last_load = NULL;
    take_step(true);
}

enum operation { LOAD, STORE, UPDATE };

static void finish(enum operation operation, const volatile void *address, size_t size_bytes,
                   memory_order order, uint64_t value, const void *caller)
{
    static const char *const names[] = {"loads", "stores", "updates"};
    if (is_replaying)
        trace("%p  %-7s %p = %#" PRIx64, (const char *)caller - 1, names[operation],
              (const void *)address, value);
    if (operation != STORE)
        note_load(address, order);
    check_access(address, size_bytes, ACCESS_IS_ATOMIC | (operation != LOAD));
    if (operation != LOAD)
        note_store(address, order, operation == UPDATE);
}

#define UPDATE_HOOK(bits, name, result)                                                       \
    HOOK(uint##bits##_t, atomic##bits##_##name, uint##bits##_t *object, uint##bits##_t value, \
         memory_order order)                                                                  \
    {                                                                                         \
        step_to_store();                                                                      \
        uint##bits##_t old = *object;                                                         \
        finish(UPDATE, object, sizeof old, order, *object = (result), CALLER());              \
        return old;                                                                           \
    }

/* A weak exchange never fails here without cause. */
#define EXCHANGE_HOOK(bits, name)                                                                  \
    HOOK(bool, atomic##bits##_compare_exchange_##name, uint##bits##_t *object,                     \
         uint##bits##_t *expected, uint##bits##_t value, memory_order order, memory_order failure) \
    {                                                                                              \
        uint##bits##_t wanted = *expected;                                                         \
        uint##bits##_t old = exchange##bits(object, wanted, value, order, failure, CALLER());      \
        if (old != wanted)                                                                         \
            *expected = old;                                                                       \
        return old == wanted;                                                                      \
    }

#define ATOMIC_HOOKS(bits)                                                                      \
    HOOK(uint##bits##_t, atomic##bits##_load, const uint##bits##_t *object, memory_order order) \
    {                                                                                           \
        step_to_load(object);                                                                   \
        finish(LOAD, object, sizeof *object, order, *object, CALLER());                         \
        return *object;                                                                         \
    }                                                                                           \
    HOOK(void, atomic##bits##_store, uint##bits##_t *object, uint##bits##_t value,              \
         memory_order order)                                                                    \
    {                                                                                           \
        if (current_case->naps_end || running->last_load != object)                             \
            step_to_store();                                                                    \
        running->last_load = NULL;                                                              \
        finish(STORE, object, sizeof value, order, *object = value, CALLER());                  \
    }                                                                                           \
    static uint##bits##_t exchange##bits(uint##bits##_t *object, uint##bits##_t wanted,         \
                                         uint##bits##_t value, memory_order order,              \
                                         memory_order failure, const void *caller)              \
    {                                                                                           \
        step_to_store();                                                                        \
        uint##bits##_t old = *object;                                                           \
        if (old == wanted)                                                                      \
            finish(UPDATE, object, sizeof old, order, *object = value, caller);                 \
        else                                                                                    \
            finish(LOAD, object, sizeof old, failure, old, caller);                             \
        return old;                                                                             \
    }                                                                                           \
    HOOK(uint##bits##_t, atomic##bits##_compare_exchange_val, uint##bits##_t *object,           \
         uint##bits##_t wanted, uint##bits##_t value, memory_order order, memory_order failure) \
    {                                                                                           \
        return exchange##bits(object, wanted, value, order, failure, CALLER());                 \
    }                                                                                           \
    EXCHANGE_HOOK(bits, strong)                                                                 \
    EXCHANGE_HOOK(bits, weak)                                                                   \
    UPDATE_HOOK(bits, exchange, value)                                                          \
    UPDATE_HOOK(bits, fetch_add, old + value)                                                   \
    UPDATE_HOOK(bits, fetch_sub, old - value)                                                   \
    UPDATE_HOOK(bits, fetch_and, old &value)                                                    \
    UPDATE_HOOK(bits, fetch_or, old | value)

ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

#define PLAIN_HOOKS(prefix, bytes)                        \
    HOOK(void, prefix##read##bytes, const void *address)  \
    {                                                     \
        access_plainly(address, bytes, ACCESS_READS);     \
    }                                                     \
    HOOK(void, prefix##write##bytes, const void *address) \
    {                                                     \
        access_plainly(address, bytes, ACCESS_WRITES);    \
    }

PLAIN_HOOKS(, 1)
PLAIN_HOOKS(, 2)
PLAIN_HOOKS(, 4)
PLAIN_HOOKS(, 8)
PLAIN_HOOKS(, 16)
PLAIN_HOOKS(unaligned_, 2)
PLAIN_HOOKS(unaligned_, 4)
PLAIN_HOOKS(unaligned_, 8)
PLAIN_HOOKS(unaligned_, 16)

HOOK(void, read_range, const void *address, size_t size_bytes)
{
    access_plainly(address, size_bytes, ACCESS_READS);
}

HOOK(void, write_range, const void *address, size_t size_bytes)
{
    access_plainly(address, size_bytes, ACCESS_WRITES);
}

HOOK(void *, memcpy, void *to, const void *from, size_t size_bytes)
{
    access_plainly(to, size_bytes, ACCESS_WRITES);
    access_plainly(from, size_bytes, ACCESS_READS);
    return memmove(to, from, size_bytes);
}

HOOK(void *, memset, void *to, int byte, size_t size_bytes)
{
    access_plainly(to, size_bytes, ACCESS_WRITES);
    return memset(to, byte, size_bytes);
}

/* These have nothing to tell the scheduler. */
#define IDLE_HOOK(name)    \
    HOOK(void, name, void) \
    {                      \
    }

IDLE_HOOK(init)
IDLE_HOOK(func_entry)
IDLE_HOOK(func_exit)
IDLE_HOOK(atomic_signal_fence)
