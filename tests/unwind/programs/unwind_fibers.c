/* Switches among Boost.Context fibers, whose switching code has no tables, and unmaps each stack
 * when its fiber is done. */
#include <stdlib.h>
#include <sys/mman.h>

struct transfer {
    void *context, *data;
};

void *make_fcontext(void *top, size_t size_bytes, void (*entry)(struct transfer));
struct transfer jump_fcontext(void *to, void *data);

enum { STACK_BYTES = 64 << 10, FIBER_COUNT = 8 };

static __attribute__((noinline)) void work(void)
{
    void *volatile block = malloc(8);
    free(block);
    for (volatile unsigned i = 0; i < 40000; i++)
        continue;
}

/* The sampler looks this up by name. */
void run_fiber(struct transfer from);
void run_fiber(struct transfer from)
{
    for (;;) {
        work();
        from = jump_fcontext(from.context, NULL);
    }
}

int main(void)
{
    for (unsigned round = 0; round < 500; round++) {
        char *stacks[FIBER_COUNT];
        void *fibers[FIBER_COUNT];
        for (size_t i = 0; i < FIBER_COUNT; i++) {
            stacks[i] =
                mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            fibers[i] = make_fcontext(stacks[i] + STACK_BYTES, STACK_BYTES, run_fiber);
        }
        for (size_t turn = 0; turn < 24; turn++)
            fibers[turn % FIBER_COUNT] = jump_fcontext(fibers[turn % FIBER_COUNT], NULL).context;
        for (size_t i = 0; i < FIBER_COUNT; i++)
            munmap(stacks[i], STACK_BYTES);
    }
}
