/* Calls the library from each round of key destructors. It is built without ThreadSanitizer and
 * linked with it, so it may run in the fourth round, when the sanitizer has forgotten the thread.
 */
#include <sancommon/sancommon.h>

enum { ROUND_COUNT = 4 };

static const sc_lock_type types[] = {{.name = "calls"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);
static sc_registry registry;
static pthread_key_t key;
static uintptr_t first_round, call_count;

static void run_round(void *value)
{
    uintptr_t round = (uintptr_t)value;
    if (round >= first_round) {
        sc_mutex_lock(&mutex);
        call_count += sc_registry_self(&registry) != SC_THREAD_NONE;
        sc_mutex_unlock(&mutex);
    }
    if (round < ROUND_COUNT)
        pthread_setspecific(key, (void *)(round + 1));
}

static void *set_key(void *unused)
{
    pthread_setspecific(key, (void *)1);
    return unused;
}

int main(void)
{
    pthread_key_create(&key, run_round);
    for (first_round = ROUND_COUNT; first_round > 0; first_round--) {
        pthread_t thread;
        SC_CHECK_EQ(pthread_create(&thread, NULL, set_key, NULL), 0);
        pthread_join(thread, NULL);
    }
    SC_CHECK_EQ(call_count, (uintptr_t)1 + 2 + 3 + 4);
    SC_CHECK_EQ(sc_registry_counts(&registry).total, (uint64_t)ROUND_COUNT);
}
