/* Names addresses: function, file, line, column and inlined calls, from ELF and DWARF.
 *
 *     sc_place place = {0};
 *     sc_symbolize(&place, pc, SC_RETURN_ADDRESS, 0);
 *     for (size_t i = 0; i < place.frame_count; i++)
 *         use(&place.frames[i]);
 *     sc_place_release(&place);
 */
#ifndef SANCOMMON_SYMBOLIZE_H
#define SANCOMMON_SYMBOLIZE_H

#include "status.h"

SC_BEGIN_DECLS

/* One source-level call. What is not known is NULL or 0. Names may hold any bytes. */
typedef struct sc_frame {
    const char *function;     /* Demangled. For a data address, the variable. */
    const char *raw_function; /* As the file spells it. */
    const char *file;
    uint32_t line, column;
    bool inlined; /* Into the next frame. */

    /* Private. Each is the text's length if that is known to be printable ASCII, and otherwise 0.
     */
    uint16_t plain_function_bytes, plain_file_bytes;
} sc_frame;

/* What is known of one address. It works zeroed, and may be filled again and again.
 * It owns all that it points to, until it is next filled or is released. */
typedef struct sc_place {
    /* Innermost first. There are none if neither a name nor a line is known. */
    const sc_frame *frames;
    size_t frame_count;
    /* The address's distance into the symbol that holds it, and that symbol's size. */
    uint64_t symbol_offset, symbol_size;

    const char *module;     /* Its path, or NULL. */
    uint64_t module_offset; /* The address to give to a tool that reads the module's file. */
    const char *build_id;   /* In lower-case hexadecimal, or NULL. */
    bool unloaded;          /* The code is gone, and so is the record of what it was. */

    /* Private. */
    void *storage;
    size_t storage_bytes;
} sc_place;

/* How to read an address. These combine with `|`. */
enum {
    SC_EXACT_PC = 0,       /* The instruction itself, such as one that faulted. */
    SC_RETURN_ADDRESS = 1, /* Names the call before it: the address is moved back by one. */
    SC_DATA_ADDRESS = 2,   /* Names a variable, from symbol tables. */
    SC_MODULE_ONLY = 4     /* Gives no frames and reads no file. */
};

/* Fills `place` for an address in this process. `generation` is the one stored with a stack, so
 * that code unloaded since then keeps its names, or 0 for what is mapped now.
 *
 * Threads: Any, each with its own `place`.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: `place` is always valid, and holds what was found. Missing or corrupt debug data gives
 *          fewer names and SC_OK. Returns SC_NOT_FOUND if no module has the address,
 *          SC_NO_MEMORY or SC_IO_ERROR if a later call might find more, and SC_TRUNCATED if there
 *          are 256 frames or more, of which the innermost 255 and the outermost are kept. */
sc_status sc_symbolize(sc_place *place, uintptr_t address, unsigned how, uint32_t generation);

/* Gives back the memory of `place`, and zeroes it.
 *
 * Threads: No other thread may be using `place`.
 * Signals: Safe.
 * Failure: None. */
void sc_place_release(sc_place *place);

/* Gives back all that sc_symbolize has cached. Filled places stay valid.
 *
 * Threads: Any.
 * Signals: Safe. It does nothing in a handler that interrupts sc_symbolize.
 * Failure: None. */
void sc_symbols_release(void);

/* Sets the most that sc_symbolize, and each open file, keeps cached between calls. 0 restores the
 * default, 64 MB.
 *
 * Threads: Any. It takes effect at the end of the next lookup.
 * Signals: Safe.
 * Failure: None. */
void sc_symbols_set_limit(size_t max_bytes);

/* An ELF file that need not be loaded. */
typedef struct sc_symbol_file sc_symbol_file;

/* Opens a program, shared object or debug file. Pair it with sc_symbol_file_close.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Returns SC_NOT_FOUND, SC_IO_ERROR, SC_NO_MEMORY, SC_BAD_FORMAT if it is not a 64-bit
 *          little-endian ELF file, or SC_UNSUPPORTED if it is not linked yet. *opened is then NULL.
 */
sc_status sc_symbol_file_open(const char *path, sc_symbol_file **opened);

/* Fills `place` for an address as the file numbers them, such as a `module_offset`.
 *
 * Threads: One at a time for each file.
 * Signals: Safe, unless the handler interrupts a call on the same file.
 * Failure: As sc_symbolize, but an address that nothing names gives SC_OK and no frames. */
sc_status sc_symbol_file_lookup(sc_symbol_file *file, sc_place *place, uint64_t address,
                                unsigned how);

/* Gives back all that `file` holds. Filled places stay valid. NULL is ignored.
 *
 * Threads: No other thread may be using `file`.
 * Signals: Safe.
 * Failure: None. */
void sc_symbol_file_close(sc_symbol_file *file);

/* Writes the source form of a C++ name as c++filt prints it, or of a Rust name as rustc-demangle
 * prints it without the hash, and returns the length needed, as snprintf does. It does not read
 * bare types such as typeid(T).name(), @VERSION suffixes, or clang's enable_if attribute.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe. It uses under 8 KB of stack. An unusually long or deep name maps 4.6 MB during the
 *          call, and holds off signals meanwhile.
 * Failure: Returns 0, with `out` empty, if the name is not mangled, is not understood, has two
 *          readings, is longer than 65,535 bytes or would print as more than 256 KB. */
size_t sc_demangle(const char *name, char *out, size_t capacity);

SC_END_DECLS

#endif
