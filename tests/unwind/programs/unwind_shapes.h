/* Optimised functions with each kind of frame. Each notes its own return address, then calls on. */
#ifndef TESTS_PROGRAMS_UNWIND_SHAPES_H
#define TESTS_PROGRAMS_UNWIND_SHAPES_H

#include <stddef.h>
#include <stdint.h>

enum shape {
    SHAPE_PLAIN,
    SHAPE_PLAIN_TWIN, /* The same frame, so only return addresses tell the two apart. */
    SHAPE_SAVES_REGISTERS,
    SHAPE_LARGE,
    SHAPE_VARIABLE,
    SHAPE_REALIGNED,
    SHAPE_REALIGNED_VARIABLE,
    SHAPE_COUNT
};

enum { MAX_CHAIN_LENGTH = 1000 };

struct chain {
    size_t length;
    uint8_t shapes[MAX_CHAIN_LENGTH]; /* Outermost first. */
    size_t variable_bytes;            /* For the frames of variable size. */
    void (*at_end)(struct chain *chain);

    uintptr_t returns[MAX_CHAIN_LENGTH]; /* Outermost first. */
};

/* Makes `length` nested calls, the last of which calls at_end. */
void run_chain(struct chain *chain);

#endif
