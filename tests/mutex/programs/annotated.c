/* For clang's -Wthread-safety, in C or C++: it must warn of the lines marked WRONG, and no others.
 */
#include <sancommon/mutex.h>

extern sc_mutex mutex;
extern sc_cond changed;
extern unsigned count SC_GUARDED_BY(mutex);
void add_one(void) SC_REQUIRES(mutex);

void keep_the_rules(void)
{
    sc_mutex_lock(&mutex);
    while (count == 0)
        sc_cond_wait(&changed, &mutex);
    add_one();
    sc_mutex_unlock(&mutex);
    if (sc_mutex_try_lock(&mutex)) {
        count++;
        sc_mutex_unlock(&mutex);
    }
    sc_mutex_assert_held(&mutex);
    count++;
}

void break_the_rules(void)
{
    count++;                        /* WRONG */
    sc_cond_wait(&changed, &mutex); /* WRONG */
    sc_mutex_read_lock(&mutex);
    add_one(); /* WRONG */
    sc_mutex_read_unlock(&mutex);
    sc_mutex_unlock(&mutex); /* WRONG */
}
