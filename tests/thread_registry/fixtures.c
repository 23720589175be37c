/* See fixtures.h. */
#include "fixtures.h"

#include "platform/os.h"

#include <sancommon/writer.h>

sc_registry threads;

void fail_requirement(const char *condition, const char *file, unsigned line)
{
    sc_printf(&(sc_writer){0}, "%s:%u: failed: %s\n", file, line, condition);
    abort();
}

sc_thread_id add_thread(sc_thread_spec spec)
{
    sc_thread_id id;
    require(sc_registry_add(&threads, &spec, &id) == SC_OK);
    return id;
}

sc_thread_id add_running(uint64_t os_id)
{
    sc_thread_id id = add_thread((sc_thread_spec){0});
    require(sc_registry_start(&threads, id, os_id) == SC_OK);
    return id;
}

sc_thread_id live_and_join(void)
{
    sc_thread_id id = add_thread((sc_thread_spec){0});
    require(sc_registry_start(&threads, id, FAKE_OS_ID + id) == SC_OK);
    require(sc_registry_finish(&threads, id) == SC_OK);
    /* Other threads may end enough of their own to push this one out. */
    sc_status status = sc_registry_join(&threads, id);
    require(status == SC_OK || status == SC_STALE_THREAD);
    return id;
}

sc_thread_info info_of(sc_thread_id id)
{
    sc_thread_info info;
    require(sc_registry_get(&threads, id, &info) == SC_OK);
    return info;
}

void require_consistent(void)
{
    uint64_t in_state[SC_THREAD_DETACHED + 1] = {0}, on_record = 0;
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(&threads, &cursor, &info); on_record++) {
        in_state[info.state]++;
        require(info_of(info.id).state == info.state);
        bool has_os_id = info.state == SC_THREAD_RUNNING && info.kind != SC_THREAD_FIBER;
        bool has_user_id = info.state <= SC_THREAD_FINISHED;
        require((sc_registry_find_os_id(&threads, info.os_id) == info.id) ==
                (has_os_id && info.os_id));
        require((sc_registry_find_user_id(&threads, info.user_id) == info.id) ==
                (has_user_id && info.user_id));
    }
    sc_thread_counts counts = sc_registry_counts(&threads);
    require(counts.created == in_state[SC_THREAD_CREATED]);
    require(counts.running == in_state[SC_THREAD_RUNNING]);
    require(counts.created + counts.running + counts.ended == on_record);
    require(counts.total == on_record + counts.dropped);
}

uint64_t own_os_id(void)
{
    return sci_os_thread_id();
}

pthread_t create_wrapped(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    require(sc_registry_create_thread(&threads, NULL, pthread_create, &thread, NULL, routine,
                                      argument) == 0);
    return thread;
}

pthread_t create_plain(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

void wait_until_set(atomic_bool *flag)
{
    while (!*flag)
        usleep(100);
}

void wait_until_gone(uint64_t os_id)
{
    while (!sci_os_thread_is_gone(os_id))
        usleep(100);
}
