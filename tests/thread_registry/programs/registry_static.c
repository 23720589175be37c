/* Linked statically, so that libc's thread descriptors are at low addresses. Exits with 0 if the
 * main thread and a thread on memory of its own each get bounds around their frames. */
#include <sancommon/thread_registry.h>

#include <pthread.h>

static sc_registry threads;
static _Alignas(64) char own_stack[1 << 20];

static void *check_bounds(void *success)
{
    sc_thread_info info = {0};
    sc_registry_get(&threads, sc_registry_self(&threads), &info);
    uintptr_t frame = (uintptr_t)&info;
    return info.stack_low < frame && frame < info.stack_high ? success : NULL;
}

int main(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    void *result = NULL;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, own_stack, sizeof own_stack);
    pthread_create(&thread, &attributes, check_bounds, check_bounds(&threads));
    pthread_join(thread, &result);
    return result == NULL;
}
