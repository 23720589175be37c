/* A plugin with known inlined calls. The tests find each line by the word in its comment, and build
 * it with many flags. ENTRY gives one build other names than the next. */
#include <stdint.h>

#ifndef ENTRY
#define ENTRY outer
#endif

uintptr_t ENTRY(void);
int plugin_table[100] = {1};
void (*plugin_callback)(void);
static volatile unsigned calls;

static __attribute__((noinline)) uintptr_t return_address(void)
{
    if (plugin_callback)
        plugin_callback();
    return (uintptr_t)__builtin_return_address(0);
}

static inline __attribute__((always_inline)) uintptr_t inner(void)
{
    uintptr_t address = return_address(); /* INNER */
    calls++;
    return address;
}

static inline __attribute__((always_inline)) uintptr_t sibling(void)
{
    return calls++;
}

static inline __attribute__((always_inline)) uintptr_t middle(void)
{
    uintptr_t address;
    sibling();
    {
        /* The block makes the call below deeper than its sibling, yet not inside it. */
        volatile uintptr_t in_block;
        in_block = inner(); /* MIDDLE */
        address = in_block;
    }
    return address;
}

/* Returns the return address of a call that is three frames deep in the source. */
uintptr_t ENTRY(void)
{
    return middle(); /* OUTER */
}

/* Linked with --gc-sections, this is discarded, and described as if it covered the live code. */
#define TEN_TIMES(code) code code code code code code code code code code
#ifdef WITH_DEAD_CODE
__attribute__((visibility("hidden"))) void discarded(void);
void discarded(void)
{
    TEN_TIMES(TEN_TIMES(TEN_TIMES(sibling();)))
}
#endif

#ifdef WITH_IMPORTS
int getpid(void), getppid(void), call_imports(void);
int call_imports(void)
{
    return getpid() + getppid();
}
#endif

/* Puts room between the debug data and both ends of the file. */
#ifdef WITH_PADDING
const char loaded_padding[40000] = {1};
__asm__(".pushsection .debug_str, \"MS\", %progbits, 1\n"
        ".fill 40000, 1, 'x'\n.byte 0\n.popsection");
#endif

/* A chain of 400 inlined calls. */
#ifdef WITH_DEEP_CHAIN
#define LEVEL(name, callee)                                           \
    static inline __attribute__((always_inline)) uintptr_t name(void) \
    {                                                                 \
        return callee();                                              \
    }
#define LEVELS_4(p, callee) LEVEL(p##a, callee) LEVEL(p##b, p##a) LEVEL(p##c, p##b) LEVEL(p, p##c)
#define LEVELS_20(p, callee) \
    LEVELS_4(p##1, callee)   \
    LEVELS_4(p##2, p##1) LEVELS_4(p##3, p##2) LEVELS_4(p##4, p##3) LEVELS_4(p, p##4)
#define LEVELS_100(p, callee) \
    LEVELS_20(p##v, callee)   \
    LEVELS_20(p##w, p##v) LEVELS_20(p##x, p##w) LEVELS_20(p##y, p##x) LEVELS_20(p, p##y)
LEVELS_100(first_, inner)
LEVELS_100(second_, first_)
LEVELS_100(third_, second_)
LEVELS_100(fourth_, third_)

uintptr_t deep(void);
uintptr_t deep(void)
{
    return fourth_();
}
#endif
