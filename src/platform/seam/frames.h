/* The part of the seam that knows registers, call instructions and signal frames.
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
#ifndef SCI_PLATFORM_SEAM_FRAMES_H
#define SCI_PLATFORM_SEAM_FRAMES_H

#include "platform/seam/core.h"

#if defined(__x86_64__)
#include "platform/x86_64/frames.h"
#elif defined(__aarch64__)
#include "platform/aarch64/frames.h"
#elif defined(__i386__)
#include "platform/i686/frames.h"
#else
#error "sancommon cannot unwind on this CPU"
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
/* True in the trampoline that a signal handler returns to. */
bool sci_os_is_signal_return(const uint8_t *code);

/* How far a function that keeps a frame pointer has got with its frame. */
enum sci_frame_shape {
    SCI_FRAME_ABSENT, /* Everything is as the call left it. */
    SCI_FRAME_PUSHED, /* The frame record is on top of the stack, but nothing points to it yet. */
    SCI_FRAME_LINKED,
    /* Only with a link register, and only in lazy binding, whose tables are missing or wrong here.
     */
    SCI_FRAME_BINDING, /* As the call left it, but for two words that the PLT has pushed. */
    SCI_FRAME_BOUND    /* They have just been popped. */
};

enum sci_frame_shape sci_cpu_frame_shape(const uint8_t *code);

/* Fills in every register from a ucontext, and returns the pc. */
uintptr_t sci_os_context_registers(const void *ucontext, uintptr_t values[SCI_REGISTER_COUNT]);
/* True if the signal came because the instruction at the pc could not be fetched. */
bool sci_os_context_failed_to_fetch(const void *ucontext);

#endif
