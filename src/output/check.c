/* Reports a failed SC_CHECK. */
#include <sancommon/check.h>

#include "base/bytes.h"
#include "output/fatal.h"
#include "platform/cpu.h"

/* The largest double has 309 digits before its point. */
enum { OPERAND_TEXT_BYTES = 352 };
enum { CANARY_WORDS = 16, LARGEST_HANDLER_STACK_BYTES = 256 << 10 };

static _Atomic(sc_check_handler *) check_handler;

sc_check_handler *sc_set_check_handler(sc_check_handler *handler)
{
    /* A thread that left a handler by a jump is still marked as being in it. */
    struct sci_thread *self = sci_thread_peek();
    if (self && sci_output_thread_of(self)->check_canary) {
        sci_output_thread_of(self)->check_canary = 0;
        sci_set_crashing(false);
    }
    return atomic_exchange(&check_handler, handler);
}

static void describe_operand(char *text, sc_internal_operand_kind kind, size_t size,
                             const char *operand)
{
    union {
        unsigned long long bits;
        float single;
        double real;
    } value = {0};
    if (size > sizeof value) {
        sc_snprintf(text, OPERAND_TEXT_BYTES, "(%zu bytes)", size);
        return;
    }
    sci_copy(&value, operand, size); /* Every target is little-endian. */
    unsigned long long sign = 1ULL << (8 * size - 1);
    if (SCI_CPU_HAS_FLOAT && kind == SC_INTERNAL_OPERANDS_REAL)
        sc_snprintf(text, OPERAND_TEXT_BYTES, "%.17f (0x%llx)",
                    size == sizeof(float) ? (double)value.single : value.real, value.bits);
    else if (kind == SC_INTERNAL_OPERANDS_POINTER)
        sc_snprintf(text, OPERAND_TEXT_BYTES, "0x%llx", value.bits);
    else if (kind == SC_INTERNAL_OPERANDS_SIGNED)
        sc_snprintf(text, OPERAND_TEXT_BYTES, "%lld", (long long)((value.bits ^ sign) - sign));
    else
        sc_snprintf(text, OPERAND_TEXT_BYTES, "%llu (0x%llx)", value.bits, value.bits);
}

static void print_check_failure(const sc_check_failure *failure, uintptr_t return_address)
{
    struct sci_out out;
    sci_out_begin_fatal(&out, NULL);
    sci_out_text(&out, "sancommon: check failed in thread ");
    sci_out_own_thread(&out);
    sci_out_format(&out, "\n  check: %s\n         at %s:%u\n", failure->condition, failure->file,
                   failure->line);
    if (failure->left)
        sci_out_format(&out, "  left:  %s\n  right: %s\n", failure->left, failure->right);
    sci_out_own_stack(&out, return_address);
    sci_out_end(&out);
}

/* A handler may leave by longjmp or by an exception, unseen. So the call to it puts a canary on the
 * stack, in which each word holds its own address. A later failure is inside that handler only if
 * the canary lies above it, and is whole. */
static bool is_inside_check_handler(void)
{
    struct sci_thread *self = sci_thread_self();
    static _Atomic sci_os_id stateless_thread_in_handler;
    if (!self)
        return atomic_exchange(&stateless_thread_in_handler, sci_os_thread_id()) ==
               sci_os_thread_id();
    uintptr_t word = sci_output_thread_of(self)->check_canary;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (word < frame || word - frame >= LARGEST_HANDLER_STACK_BYTES)
        return false;
    for (size_t index = 0; index < CANARY_WORDS; index++, word += sizeof word)
        if (sci_peek(word) != word)
            return false;
    return true;
}

/* AddressSanitizer would move the canary off the stack. */
SCI_NOINLINE __attribute__((no_sanitize("address"))) _Noreturn static void
call_check_handler(sc_check_handler *handler, const sc_check_failure *failure)
{
    struct sci_thread *self = sci_thread_self();
    volatile uintptr_t canary[CANARY_WORDS];
    for (size_t index = 0; index < CANARY_WORDS; index++)
        canary[index] = (uintptr_t)&canary[index];
    if (self)
        sci_output_thread_of(self)->check_canary = canary[0];
    handler(failure);
    sci_os_abort();
}

/* Not inlined, since an old canary could lie whole in its buffers. */
SCI_NOINLINE _Noreturn static void report_check_failure(sc_check_failure *failure,
                                                        sc_check_handler *handler,
                                                        sc_internal_operand_kind kind,
                                                        size_t operand_bytes, const char *operands,
                                                        uintptr_t return_address)
{
    char left[OPERAND_TEXT_BYTES], right[OPERAND_TEXT_BYTES];
    if (kind != SC_INTERNAL_OPERANDS_NONE) {
        describe_operand(left, kind, operand_bytes, operands);
        describe_operand(right, kind, operand_bytes, operands + operand_bytes);
        failure->left = left;
        failure->right = right;
    }
    if (handler)
        call_check_handler(handler, failure);
    print_check_failure(failure, return_address);
    sci_os_abort();
}

SCI_NOINLINE void sc_internal_check_failed(const char *file, unsigned line, const char *condition,
                                           sc_internal_operand_kind kind, size_t operand_bytes,
                                           const volatile void *operands)
{
    sc_check_failure failure = {.file = file, .line = line, .condition = condition};
    sc_check_handler *handler = is_inside_check_handler() ? NULL : atomic_load(&check_handler);
    sci_set_crashing(true);
    report_check_failure(&failure, handler, kind, operand_bytes, (const char *)operands,
                         SCI_CALLER());
}
