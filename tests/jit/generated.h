/* Generated code to announce, and ways to ask what the library makes of it. */
#ifndef TESTS_JIT_GENERATED_H
#define TESTS_JIT_GENERATED_H

#include "code_memory.h"

#include <sancommon/jit.h>
#include <sancommon/unwind.h>

#include <criterion/criterion.h>

#define assert_status(call, expected)                                   \
    do {                                                                \
        sc_status actual_ = (call);                                     \
        cr_assert_eq(actual_, expected, "%s", sc_status_text(actual_)); \
    } while (0)
#define assert_ok(call) assert_status(call, SC_OK)

/* Announces one copy of machine_code, with its unwind data. */
sc_status announce(const char *code, const char *name);
/* Announces addresses with only a name. */
sc_status announce_span(const char *start, size_t size_bytes, const char *name);

/* Runs the code, and returns the stack from it outwards. */
sc_stack_id capture_through(const char *code);
/* Does what the unwinder does for a frame, and returns the generation that its stack gets. */
uint32_t meet(const char *address);

/* These describe each source frame as "function file:line:column", as far as that is known, with
 * " < " between inlined ones. They give "unloaded code" or "" if there is none. The text lasts
 * until the thread's next call. */
const char *name_in(const char *address, uint32_t generation);
const char *name_of_frame(sc_stack_id stack, size_t index);

static inline const char *name_now(const char *address)
{
    return name_in(address, 0);
}

/* True if the frame after the generated one is that of capture_through. */
bool found_caller(sc_stack_id stack);

extern sc_depot test_depot;

#endif
