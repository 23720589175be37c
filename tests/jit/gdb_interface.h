/* The GDB JIT interface, as a debugger or another JIT sees it. */
#ifndef TESTS_JIT_GDB_INTERFACE_H
#define TESTS_JIT_GDB_INTERFACE_H

#include <stdint.h>

struct jit_code_entry {
    struct jit_code_entry *next_entry, *prev_entry;
    const char *symfile_addr;
    uint64_t symfile_size;
};

extern struct jit_descriptor {
    uint32_t version, action_flag;
    struct jit_code_entry *relevant_entry, *first_entry;
} __jit_debug_descriptor;

#endif
