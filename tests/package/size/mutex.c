/* Uses only the mutex. */
#include <sancommon/mutex.h>

static const sc_lock_type types[] = {{.name = "only"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);

int main(void)
{
    sc_mutex_lock(&mutex);
    sc_mutex_unlock(&mutex);
    sc_mutex_read_lock(&mutex);
    sc_mutex_read_unlock(&mutex);
    return !sc_mutex_try_lock(&mutex);
}
