/* Everything that the library knows about the CPU. */
#ifndef SCI_PLATFORM_CPU_H
#define SCI_PLATFORM_CPU_H

#include <sancommon/port.h>

/* Tells the CPU that this thread is spinning. */
static inline void sci_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Returns a bit for each byte that is `byte`, from the lowest of `low` to the highest of `high`. */
static inline uint32_t sci_cpu_match_bytes(uint64_t low, uint64_t high, uint8_t byte)
{
#if defined(__SSE2__)
    typedef uint64_t words __attribute__((vector_size(16)));
    typedef char bytes __attribute__((vector_size(16)));
    return (uint32_t)__builtin_ia32_pmovmskb128((bytes)((bytes)(words){low, high} == (char)byte));
#else
    const uint64_t ones = UINT64_C(0x0101010101010101), low_bits = 0x7f * ones;
    uint32_t matches = 0;
    for (unsigned half = 0; half < 2; half++) {
        uint64_t differences = (half ? high : low) ^ byte * ones;
        uint64_t top_bits = ~(((differences & low_bits) + low_bits) | differences | low_bits);
        /* The product gathers the eight of them in its top byte. */
        matches |= (uint32_t)(top_bits * UINT64_C(0x0002040810204081) >> 56) << 8 * half;
    }
    return matches;
#endif
}

/* The e_machine of an ELF object for this CPU. */
#if defined(__x86_64__)
enum { SCI_ELF_MACHINE = 62 };
#elif defined(__aarch64__)
enum { SCI_ELF_MACHINE = 183 };
#else
enum { SCI_ELF_MACHINE = 0 };
#endif

/* A kernel's build may forbid the registers that pass a double. */
#if (defined(__x86_64__) && !defined(__SSE2__)) || (defined(__aarch64__) && !defined(__ARM_FP))
enum { SCI_CPU_HAS_FLOAT = 0 };
#else
enum { SCI_CPU_HAS_FLOAT = 1 };
#endif

/* Reads an aligned word that is known to be mapped. It may lie in another function's frame or in
 * the loader's records, so sanitizers must not judge the access. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
sci_peek(uintptr_t address)
{
    typedef uintptr_t __attribute__((may_alias)) any_word;
    return *(const any_word *)address; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static inline uintptr_t sci_peek_at(const void *words, size_t index)
{
    return sci_peek((uintptr_t)words + index * sizeof(uintptr_t));
}

/* Registers, call instructions and frames. Only the unwinder needs them.
 *
 * A CPU's header defines, for frame-pointer walks:
 *   SCI_CODE_BEFORE, SCI_CODE_AFTER   the bytes around a pc that the functions below may look at
 *   sci_cpu_strip_signature           takes pointer authentication off a return address
 * and for table unwinding:
 *   SCI_REGISTER_COUNT, SCI_{FP,SP,RETURN}_REGISTER   DWARF's register numbers
 *   SCI_CALL_PUSHES_RETURN_ADDRESS    1, or 0 if it goes to a link register
 *   SCI_CONTEXT_BYTES                 the start of a ucontext that holds the general registers
 *   SCI_SIGNAL_CONTEXT_OFFSET         from the stack pointer in a signal trampoline to its ucontext
 *   sci_cpu_caller_sp                 the CFA of the function that it is inlined into
 *   sci_cpu_save_registers            stores the callee-saved registers, sp and pc where it stands
 */
#if defined(__x86_64__)
#include "platform/x86_64/frames.h"
#elif defined(__aarch64__)
#include "platform/aarch64/frames.h"
#elif defined(__i386__)
#include "platform/i686/frames.h"
#else
static inline uintptr_t sci_cpu_strip_signature(uintptr_t return_address)
{
    return return_address;
}
#endif

#define SCI_CODE_STARTS_WITH(code, bytes) sci_code_starts_with(code, bytes, sizeof(bytes) - 1)

static inline bool sci_code_starts_with(const uint8_t *code, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (code[i] != (uint8_t)bytes[i])
            return false;
    return true;
}

/* These take the bytes at a pc, in a buffer in which those that could not be read are 0. */

bool sci_cpu_follows_call(const uint8_t *code);

/* How far a function that keeps a frame pointer has got with its frame. */
enum sci_frame_shape {
    SCI_FRAME_ABSENT, /* Everything is as the call left it. */
    SCI_FRAME_PUSHED, /* The frame record is on top of the stack, but nothing points to it yet. */
    SCI_FRAME_LINKED,
    /* The rest are in lazy binding, whose tables may be missing or wrong. */
    SCI_FRAME_INDEXED, /* As the call left it, but for the symbol's index, which the PLT pushed. */
    SCI_FRAME_BINDING, /* As the call left it, but for two words that the PLT has pushed. */
    SCI_FRAME_BOUND    /* They have just been popped. */
};

enum sci_frame_shape sci_cpu_frame_shape(const uint8_t *code);

static inline bool sci_is_binding(enum sci_frame_shape shape)
{
    return shape == SCI_FRAME_BINDING || shape == SCI_FRAME_BOUND;
}

struct sci_branch {
    enum {
        SCI_BRANCH_UNKNOWN,
        SCI_BRANCH_DIRECT,          /* The operand is the target. */
        SCI_BRANCH_THROUGH_MEMORY,  /* It is the address of the target. */
        SCI_BRANCH_THROUGH_REGISTER /* It is DWARF's number for the register that has the target. */
    } kind;
    uintptr_t operand;
};

/* Decodes the call that returns to `pc`, and the jump of a PLT entry that starts at `pc`. */
struct sci_branch sci_cpu_call_before(const uint8_t *code, uintptr_t pc);
struct sci_branch sci_cpu_plt_jump_at(const uint8_t *code, uintptr_t pc);

/* These two take a stretch of readable code. */

/* False only if it leaves the frame pointer unset, and the stack alone but for x86's pushes. */
bool sci_cpu_may_build_frame(const uint8_t *start, const uint8_t *end);

/* Returns the nearest sign that the code at `end` keeps a frame pointer, or NULL. */
const uint8_t *sci_cpu_find_frame_setup(const uint8_t *start, const uint8_t *end);

#endif
