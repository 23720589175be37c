/* Defines a function for each kind of frame that unwind_shapes.h lists. */
#include "unwind_shapes.h"

#include <alloca.h>

typedef void link_function(struct chain *chain, size_t depth);

/* Volatile, or one shape could be inlined into another. */
static link_function *const volatile links[SHAPE_COUNT];

/* Makes the compiler keep a value, or the memory that it points to, up to this place. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static inline __attribute__((always_inline)) void call_on(struct chain *chain, size_t depth)
{
    chain->returns[depth++] = (uintptr_t)__builtin_return_address(0);
    if (depth == chain->length)
        chain->at_end(chain);
    else
        links[chain->shapes[depth]](chain, depth);
}

static void plain(struct chain *chain, size_t depth)
{
    call_on(chain, depth);
    KEEP(1);
}

static void plain_twin(struct chain *chain, size_t depth)
{
    call_on(chain, depth);
    KEEP(2);
}

static void saves_registers(struct chain *chain, size_t depth)
{
    volatile size_t source = depth;
    size_t a = source, b = source, c = source, d = source, e = source, f = source;
    call_on(chain, depth);
    __asm__ volatile("" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));
}

static void large(struct chain *chain, size_t depth)
{
    char bytes[5000];
    call_on(chain, depth);
    KEEP(bytes);
}

static void variable(struct chain *chain, size_t depth)
{
    char *bytes = alloca(chain->variable_bytes + 1);
    call_on(chain, depth);
    KEEP(bytes);
}

static void realigned(struct chain *chain, size_t depth)
{
    _Alignas(128) char bytes[128];
    call_on(chain, depth);
    KEEP(bytes);
}

/* gcc describes this one with expressions. */
static void realigned_variable(struct chain *chain, size_t depth)
{
    _Alignas(64) char bytes[64];
    char *more = alloca(chain->variable_bytes + 1);
    call_on(chain, depth);
    KEEP(bytes);
    KEEP(more);
}

static link_function *const volatile links[SHAPE_COUNT] = {
    plain, plain_twin, saves_registers, large, variable, realigned, realigned_variable};

void run_chain(struct chain *chain)
{
    links[chain->shapes[0]](chain, 0);
    KEEP(chain);
}
