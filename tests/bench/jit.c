/* The cost of announcing, unwinding through and withdrawing a function as the record grows, beside
 * libgcc's __register_frame and _Unwind_Backtrace, which is what a JIT would otherwise use. */
#include "jit/code_memory.h"
#include "measure.h"

#include <sancommon/jit.h>
#include <sancommon/unwind.h>

#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

void __register_frame(void *frames);
void __deregister_frame(void *frames);

enum { DEPTH = 3, STRIDE = 7919, SAMPLES = 2000, HOT_FUNCTIONS = 16 };

struct function {
    char *code;
    struct unwind_data frames;
    uint32_t terminator;
};

struct contender {
    void (*announce)(struct function *function);
    void (*unwind)(void);
    void (*withdraw)(struct function *function);
};

static void announce_to_us(struct function *function)
{
    sc_jit_code code = {function->code, sizeof machine_code, "function",
                        .eh_frame = &function->frames, .eh_frame_bytes = sizeof function->frames};
    if (sc_jit_announce(&code) != SC_OK)
        errx(1, "cannot announce");
}

static void unwind_with_us(void)
{
    uintptr_t pcs[DEPTH];
    if (sc_unwind(pcs, DEPTH) != DEPTH)
        errx(1, "our stack is short");
}

static void withdraw_from_us(struct function *function)
{
    if (sc_jit_withdraw(function->code) != SC_OK)
        errx(1, "cannot withdraw");
}

static void announce_to_libgcc(struct function *function)
{
    __register_frame(&function->frames);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *depth)
{
    (void)context;
    return ++*(unsigned *)depth < DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind_with_libgcc(void)
{
    unsigned depth = 0;
    _Unwind_Backtrace(count_frame, &depth);
    if (depth != DEPTH)
        errx(1, "libgcc's stack is short");
}

static void withdraw_from_libgcc(struct function *function)
{
    __deregister_frame(&function->frames);
}

/* Functions are visited in a scattered order. */
static void measure(const char *name, struct contender contender, size_t count)
{
    struct function *functions = calloc(count, sizeof *functions);
    char *code = generate(count);
    for (size_t i = 0; i < count; i++) {
        functions[i].code = code + i * STRIDE % count * SLOT_BYTES;
        functions[i].frames = unwind_data_for(functions[i].code);
    }
    double start = now_ns();
    for (size_t i = 0; i < count; i++)
        contender.announce(&functions[i]);
    double announced = now_ns();
    for (size_t i = 0; i < SAMPLES; i++)
        CALL_THROUGH(functions[i % count].code, contender.unwind);
    double unwound = now_ns();
    for (size_t i = 0; i < SAMPLES; i++)
        CALL_THROUGH(functions[i % HOT_FUNCTIONS].code, contender.unwind);
    double repeated = now_ns();
    for (size_t i = 0; i < count; i++)
        contender.withdraw(&functions[i]);
    printf("%-10s %9zu %11.0f %11.0f %11.0f %11.0f\n", name, count,
           (announced - start) / (double)count, (unwound - announced) / SAMPLES,
           (repeated - unwound) / SAMPLES, (now_ns() - repeated) / (double)count);
    munmap(code, count * SLOT_BYTES);
    free(functions);
}

int main(void)
{
    printf("JIT code, ns a call\n%-10s %9s %11s %11s %11s %11s\n", "", "functions", "announce",
           "unwind any", "unwind hot", "withdraw");
    unwind_with_us();
    for (size_t count = 100; count <= 100000; count *= 10) {
        measure("sancommon", (struct contender){announce_to_us, unwind_with_us, withdraw_from_us},
                count);
        /* The list of gcc 12 is linear, so the largest count would take too long. */
        if (count <= 10000)
            measure(
                "libgcc",
                (struct contender){announce_to_libgcc, unwind_with_libgcc, withdraw_from_libgcc},
                count);
    }
    return 0;
}
