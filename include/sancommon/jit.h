/* Tells the process about generated code, so that stacks pass through it and name it.
 *
 *     sc_jit_announce(&(sc_jit_code){.start = code, .size_bytes = size, .name = "trace 12"});
 *     ...
 *     sc_jit_withdraw(code);
 *
 * Announce code before it runs, and withdraw it before its memory is put to another use. The record
 * copies all that it is given, and never reads the code itself. If a fork catches another thread
 * announcing or withdrawing, that code may count as withdrawn in the child. */
#ifndef SANCOMMON_JIT_H
#define SANCOMMON_JIT_H

#include "status.h"

SC_BEGIN_DECLS

enum {
    SC_JIT_MAX_BYTES = 1 << 30,     /* Of the code, and of each table or object given with it. */
    SC_JIT_MAX_NAME_BYTES = 1 << 16 /* Of a function or file name, with its terminator. */
};

/* The source of the code from `offset` up to the next row's. */
typedef struct sc_jit_line {
    uint32_t offset;       /* From the start of the code. */
    uint32_t line, column; /* 0 if unknown. */
    const char *file;      /* NULL repeats that of the row before. */
} sc_jit_line;

/* One generated function. The members after `name` may be left zero. */
typedef struct sc_jit_code {
    const void *start;
    size_t size_bytes;
    const char *name;

    const sc_jit_line *lines; /* In order of offset. */
    size_t line_count;

    /* CIEs and FDEs, at the address that their relative pointers count from. They need no
     * terminator, and FDEs for other code are left out. DW_EH_PE_textrel counts from `start`.
     * DW_CFA_set_loc is refused, and so is a CIE with over 512 bytes of instructions. */
    const void *eh_frame;
    size_t eh_frame_bytes;
} sc_jit_code;

/* Adds one function to the record.
 *
 * Threads: Any. It waits for other changes to the record, but never for a lookup.
 * Signals: Safe. Returns SC_REENTERED in a handler that interrupts a call in this header.
 * Failure: SC_INVALID_ARGUMENT for no code, no name, or lines that are out of order, outside the
 *          code or without a file. SC_ALREADY_EXISTS if it overlaps announced code. SC_BAD_FORMAT
 *          if `eh_frame` is malformed or describes only other code. SC_UNSUPPORTED,
 *          SC_LIMIT_REACHED and SC_NO_MEMORY. */
sc_status sc_jit_announce(const sc_jit_code *code);

/* Adds the executable sections of a 64-bit little-endian ELF object, with its symbols, DWARF and
 * .eh_frame. Each section header gives the address at which that section was placed. The code's
 * own bytes may be left out, as SHT_NOBITS.
 *
 * Threads: As sc_jit_announce.
 * Signals: As sc_jit_announce.
 * Failure: SC_BAD_FORMAT if the object is malformed or places no code. Otherwise as
 *          sc_jit_announce. Corrupt DWARF is not refused: it gives fewer names. */
sc_status sc_jit_announce_object(const void *object, size_t size_bytes);

/* Removes the function, or the whole object, that holds `address`. Stacks that were captured
 * earlier keep its names, within the history limit.
 *
 * Threads: As sc_jit_announce. It need not be the thread that announced the code.
 * Signals: As sc_jit_announce.
 * Failure: SC_NOT_FOUND if no announced code holds `address`. It works with no memory left. */
sc_status sc_jit_withdraw(const void *address);

/* Shows the announced function or object that holds `address` to debuggers, through the GDB JIT
 * interface, until it is withdrawn. Only a program that calls this defines GDB's two symbols.
 *
 * Threads: As sc_jit_announce.
 * Signals: As sc_jit_announce.
 * Failure: SC_NOT_FOUND if no announced code holds `address`, SC_ALREADY_EXISTS if it is
 *          published already, and SC_NO_MEMORY. */
sc_status sc_jit_publish(const void *address);

/* Sets the most that is kept about withdrawn code. The default is 128 MB. The oldest goes first,
 * and its frames then print as "unloaded code", as may those of nearby code that was never
 * announced. A small function takes about 250 bytes, and 16 more for each line.
 *
 * Threads: As sc_jit_announce.
 * Signals: As sc_jit_announce.
 * Failure: Only SC_REENTERED. */
sc_status sc_jit_set_history_limit(size_t max_bytes);

/* Adds unwind data alone, so that stacks pass through code that has no name. `eh_frame` is what
 * __register_frame takes: records that end in a terminator, or one FDE. Like that function, this
 * trusts their lengths. It leaves out any FDE that it cannot use. The code may be announced too.
 * SC_DEFINE_FRAME_REGISTRATION, in hooks.h, makes this call for a JIT that you cannot change.
 *
 * Threads: As sc_jit_announce.
 * Signals: As sc_jit_announce.
 * Failure: SC_INVALID_ARGUMENT for NULL, SC_LIMIT_REACHED and SC_NO_MEMORY. */
sc_status sc_jit_announce_frames(const void *eh_frame);

/* Removes what sc_jit_announce_frames added for the same pointer, which it does not read.
 *
 * Threads: As sc_jit_announce.
 * Signals: As sc_jit_announce.
 * Failure: SC_NOT_FOUND. */
sc_status sc_jit_withdraw_frames(const void *eh_frame);

SC_END_DECLS

#endif
