/* Sees threads end, through a pthread key that sets itself again for every round of destructors.
 * The key's value is the number of the round that will see it. */
#include "platform/os.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    DESTRUCTOR_ROUNDS = 4,
    /* glibc's pthread_setspecific calls calloc for any higher key. */
    LAST_INLINE_KEY = 31,
    KEY_NOT_MADE = -1,
    KEY_UNUSABLE = -2
};

static _Atomic int32_t exit_key = KEY_NOT_MADE;
static _Atomic(sci_exit_callback *) exit_callback;

static void arm_exit_key(uintptr_t round)
{
    /* Acquire: pairs with the exchange in make_exit_key. */
    int32_t key = atomic_load_explicit(&exit_key, memory_order_acquire);
    if (key >= 0)
        pthread_setspecific((pthread_key_t)key, (void *)round);
}

/* ThreadSanitizer forgets a thread in round 4, and then crashes in instrumented code. */
static uintptr_t last_exit_round(void)
{
    return DESTRUCTOR_ROUNDS - sci_race_detector_is_present();
}

/* Returns the round that will next see our key. That is 1, unless the thread first calls in from a
 * destructor. Only under ThreadSanitizer can that be told: it makes the process's first key, whose
 * value is the number of rounds that are left. If that key were somebody else's, the thread would
 * only finish early, or be found dead later. */
static uintptr_t next_exit_round(void)
{
    uintptr_t left = sci_race_detector_is_present() ? (uintptr_t)pthread_getspecific(0) : 0;
    return left > 0 && left <= DESTRUCTOR_ROUNDS ? DESTRUCTOR_ROUNDS + 1 - left : 1;
}

static void run_exit_round(void *value)
{
    uintptr_t round = (uintptr_t)value, last = last_exit_round();
    if (round < last)
        arm_exit_key(round + 1);
    /* Relaxed: every store writes the same function. */
    atomic_load_explicit(&exit_callback, memory_order_relaxed)(round >= last);
}

/* Early, while the low keys are free. A thread that calls in even earlier makes the key itself. */
__attribute__((constructor(101))) static void make_exit_key(void)
{
    /* Relaxed: the exchange below settles any race. */
    if (atomic_load_explicit(&exit_key, memory_order_relaxed) != KEY_NOT_MADE)
        return;
    pthread_key_t key;
    bool made = pthread_key_create(&key, run_exit_round) == 0;
    bool usable = made && key <= LAST_INLINE_KEY;
    bool won = atomic_compare_exchange_strong(&exit_key, &(int32_t){KEY_NOT_MADE},
                                              usable ? (int32_t)key : KEY_UNUSABLE);
    if (made && !(usable && won))
        pthread_key_delete(key);
}

/* A plugin that embeds the library may be unloaded while threads that used it live on. */
__attribute__((destructor(101))) static void delete_exit_key(void)
{
    int32_t key = atomic_exchange(&exit_key, KEY_UNUSABLE);
    if (key >= 0)
        pthread_key_delete((pthread_key_t)key);
}

void sci_os_watch_thread_exit(sci_exit_callback *callback)
{
    /* Relaxed: this thread's own destructor is the reader that matters. */
    atomic_store_explicit(&exit_callback, callback, memory_order_relaxed);
    make_exit_key();
    uintptr_t round = next_exit_round();
    if (round <= last_exit_round())
        arm_exit_key(round);
}

bool sci_os_constructors_may_run_late(void)
{
    return false;
}
