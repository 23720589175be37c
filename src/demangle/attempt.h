/* One attempt to demangle a name: its input, its output, and the limits on its work.
 *
 * A failure is recorded here, not returned. After one, every operation stays harmless and every
 * recursive function returns at once, so the code of a grammar needs few checks of its own. */
#ifndef SCI_DEMANGLE_ATTEMPT_H
#define SCI_DEMANGLE_ATTEMPT_H

#include "base/bytes.h"
#include "demangle/demangle.h"

enum sci_demangle_outcome {
    SCI_UNDERSTOOD, /* So far. */
    SCI_REFUSED,
    SCI_OUT_OF_ROOM, /* A larger workspace or stack might do. */
};

struct sci_attempt {
    const char *name, *end;
    /* The first unread byte. It never passes the terminator, and a failure moves it there. */
    const char *next;
    enum sci_compiler compiler;
    enum sci_spelling spelling;
    enum sci_demangle_outcome outcome;

    char *out;
    size_t capacity, length; /* The length counts on past the capacity. */
    char last_letter;

    /* References to earlier parts can double the work again and again, even with no output. */
    int32_t steps_left;
    uintptr_t stack_limit;
    void *workspace; /* Aligned for any integer. */
    size_t workspace_bytes;
};

/* The three manglings. Each starts at the name's first byte, and writes no terminator. */
void sci_demangle_itanium(struct sci_attempt *attempt);
void sci_demangle_rust_v0(struct sci_attempt *attempt);
/* This one looks like a C++ name. It returns false, having done nothing, if the name is one. */
bool sci_demangle_rust_legacy(struct sci_attempt *attempt);

/* ---- Limits ---- */

/* Keeps the first failure, since later ones follow from it. */
void sci_fail_attempt(struct sci_attempt *attempt, enum sci_demangle_outcome outcome);

static inline void sci_refuse_name(struct sci_attempt *attempt)
{
    sci_fail_attempt(attempt, SCI_REFUSED);
}

static inline bool sci_has_failed(const struct sci_attempt *attempt)
{
    return attempt->outcome != SCI_UNDERSTOOD;
}

/* Guards each loop that reads no input. Returns false if the attempt has failed, or fails now. */
static inline bool sci_take_step(struct sci_attempt *attempt)
{
    if (SCI_LIKELY(--attempt->steps_left >= 0))
        return true;
    sci_refuse_name(attempt);
    return false;
}

/* Guards each cycle of recursion in the same way. */
static inline bool sci_may_recurse(struct sci_attempt *attempt)
{
    if (SCI_LIKELY((uintptr_t)__builtin_frame_address(0) > attempt->stack_limit))
        return sci_take_step(attempt);
    sci_fail_attempt(attempt, SCI_OUT_OF_ROOM);
    return false;
}

/* ---- Input ---- */

static inline bool sci_is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static inline bool sci_is_lower(char letter)
{
    return letter >= 'a' && letter <= 'z';
}

static inline bool sci_is_upper(char letter)
{
    return letter >= 'A' && letter <= 'Z';
}

/* Returns the next letter. At the end it returns 0, and stays there. */
static inline char sci_take_letter(struct sci_attempt *attempt)
{
    char letter = *attempt->next;
    attempt->next += letter != '\0';
    return letter;
}

/* Reads `code` if it comes next. */
static inline bool sci_accept(struct sci_attempt *attempt, const char *code)
{
    size_t length = 0;
    for (; code[length] != '\0'; length++) {
        if (attempt->next[length] != code[length])
            return false;
    }
    attempt->next += length;
    return true;
}

static inline void sci_expect(struct sci_attempt *attempt, const char *code)
{
    if (!sci_accept(attempt, code))
        sci_refuse_name(attempt);
}

/* The condition of a loop over items: false once it has read `closing`, or after a failure. */
static inline bool sci_until(struct sci_attempt *attempt, const char *closing)
{
    return !sci_accept(attempt, closing) && !sci_has_failed(attempt);
}

/* ---- Output ---- */

void sci_put_bytes(struct sci_attempt *attempt, const char *bytes, size_t size);
void sci_put_string(struct sci_attempt *attempt, const char *text);
void sci_put_decimal(struct sci_attempt *attempt, uint64_t number);

/* For a string literal, which becomes a store or two. */
#define SCI_PUT(attempt, literal) sci_put_constant(attempt, "" literal, sizeof(literal) - 1)

static inline void sci_put_constant(struct sci_attempt *attempt, const char *bytes, size_t size)
{
    size_t start = attempt->length;
    if (SCI_UNLIKELY(start + size > attempt->capacity)) {
        sci_put_bytes(attempt, bytes, size);
        return;
    }
    attempt->length = start + size;
    attempt->last_letter = bytes[size - 1];
    sci_copy(attempt->out + start, bytes, size);
}

#endif
