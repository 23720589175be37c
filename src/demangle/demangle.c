/* Picks a name's mangling, and gives it room to work in.
 *
 * The demanglers recurse as their grammars do, yet must fit a signal stack. So the first attempt
 * has a small workspace and a small share of the caller's stack. The rare name that needs more of
 * either is done again in mapped memory, which holds both a large workspace and a large stack. */
#include "demangle/demangle.h"

#include <sancommon/symbolize.h>

#include "base/digits.h"
#include "base/memory.h"
#include "demangle/attempt.h"
#include "platform/os.h"

enum {
    SMALL_WORKSPACE_BYTES = 2304,
    SMALL_STACK_BYTES = 5760, /* With the workspace. */
    /* Only the pages that a name needs are ever touched. */
    LARGE_WORKSPACE_BYTES = 600 * 1024,
    LARGE_STACK_BYTES = 4 * 1024 * 1024,
    /* For the calls between two checks of the stack, and a handler of a trap among them. */
    LARGE_STACK_MARGIN_BYTES = 64 * 1024,
    MAX_DEMANGLING_STEPS = 512 * 1024,
};

void sci_fail_attempt(struct sci_attempt *attempt, enum sci_demangle_outcome outcome)
{
    if (!sci_has_failed(attempt))
        attempt->outcome = outcome;
    attempt->next = attempt->end;
    attempt->steps_left = 0;
}

/* Most pieces are too short to be worth a call. Two blocks that overlap cover any size between. */
SCI_INLINE void copy_short_text(char *to, const char *from, size_t size)
{
    if (size > 16) {
        sci_copy(to, from, size);
    } else if (size >= 8) {
        sci_copy(to, from, 8);
        sci_copy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        sci_copy(to, from, 4);
        sci_copy(to + size - 4, from + size - 4, 4);
    } else {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

void sci_put_bytes(struct sci_attempt *attempt, const char *bytes, size_t size)
{
    if (size == 0)
        return;
    size_t start = attempt->length;
    attempt->length = start + size;
    attempt->last_letter = bytes[size - 1];
    if (SCI_UNLIKELY(start + size > SCI_MAX_DEMANGLED_BYTES))
        sci_refuse_name(attempt);
    else if (start < attempt->capacity)
        copy_short_text(attempt->out + start, bytes, SCI_MIN(size, attempt->capacity - start));
}

void sci_put_string(struct sci_attempt *attempt, const char *text)
{
    sci_put_bytes(attempt, text, sci_string_length(text));
}

void sci_put_decimal(struct sci_attempt *attempt, uint64_t number)
{
    char digits[20], *end = digits + sizeof digits;
    const char *first = sci_spell_integer(end, number);
    if (number == 0)
        SCI_PUT(attempt, "0");
    sci_put_bytes(attempt, first, (size_t)(end - first));
}

/* Takes a struct sci_attempt whose input, output and room are set. */
static void run_attempt(void *argument)
{
    struct sci_attempt *attempt = argument;
    attempt->next = attempt->name;
    attempt->outcome = SCI_UNDERSTOOD;
    attempt->length = 0;
    attempt->steps_left = MAX_DEMANGLING_STEPS;
    /* LLVM takes Rust's legacy names for C++ ones. */
    if (attempt->name[1] == 'R')
        sci_demangle_rust_v0(attempt);
    else if (attempt->spelling == SCI_LLVM_SPELLING || !sci_demangle_rust_legacy(attempt))
        sci_demangle_itanium(attempt);
}

/* Not inlined, so that a caller's frame does not hold the workspace during its other calls. */
static SCI_NOINLINE void attempt_on_own_stack(struct sci_attempt *attempt)
{
    uint64_t workspace[SMALL_WORKSPACE_BYTES / sizeof(uint64_t)];
    attempt->workspace = workspace;
    attempt->workspace_bytes = sizeof workspace;
    run_attempt(attempt);
    attempt->workspace = NULL;
}

static void attempt_in_mapped_memory(struct sci_attempt *attempt)
{
    char *memory = sci_map(LARGE_STACK_BYTES + LARGE_WORKSPACE_BYTES);
    if (!memory)
        return;
    attempt->stack_limit = (uintptr_t)memory + LARGE_STACK_MARGIN_BYTES;
    attempt->workspace = memory + LARGE_STACK_BYTES;
    attempt->workspace_bytes = LARGE_WORKSPACE_BYTES;
    /* The kernel takes a signal stack to be free whenever the stack pointer is outside it. If the
     * caller is on one, another handler would then start on top of the caller's frames. */
    sci_signal_mask mask = sci_os_block_signals();
    sci_os_call_on_stack(attempt, run_attempt, (uintptr_t)memory + LARGE_STACK_BYTES);
    sci_os_restore_signals(mask);
    sci_unmap(memory, LARGE_STACK_BYTES + LARGE_WORKSPACE_BYTES);
}

/* Returns the length of the text, or 0. */
static size_t demangle_unterminated(struct sci_attempt *attempt)
{
    const char *name = attempt->name;
    if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return 0;
    size_t name_bytes = sci_string_length_within(name, SCI_MAX_MANGLED_BYTES + 1);
    if (name_bytes > SCI_MAX_MANGLED_BYTES)
        return 0;
    attempt->end = name + name_bytes;
    attempt->stack_limit = (uintptr_t)__builtin_frame_address(0) - SMALL_STACK_BYTES;
    attempt_on_own_stack(attempt);
    if (attempt->outcome == SCI_OUT_OF_ROOM)
        attempt_in_mapped_memory(attempt);
    return sci_has_failed(attempt) ? 0 : attempt->length;
}

static size_t demangle_into(struct sci_attempt *attempt, char *out, size_t capacity)
{
    attempt->out = out;
    attempt->capacity = out ? SCI_MIN(capacity, (size_t)SCI_MAX_DEMANGLED_BYTES) : 0;
    size_t length = demangle_unterminated(attempt);
    if (out && capacity > 0)
        out[SCI_MIN(length, capacity - 1)] = '\0';
    return length;
}

size_t sc_demangle(const char *name, char *out, size_t capacity)
{
    return demangle_into(&(struct sci_attempt){.name = name}, out, capacity);
}

size_t sci_demangle(const char *name, enum sci_spelling spelling, char *out, size_t capacity)
{
    return demangle_into(&(struct sci_attempt){.name = name, .spelling = spelling}, out, capacity);
}

size_t sci_demangle_from(enum sci_compiler compiler, const char *name, char *out, size_t capacity)
{
    return demangle_into(&(struct sci_attempt){.name = name, .compiler = compiler}, out, capacity);
}
