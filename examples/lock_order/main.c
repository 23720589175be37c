/* Declares a lock order, keeps it, and then breaks it. The second call could deadlock against the
 * first. It is caught on one thread, before it ever does, and the process aborts. */
#include <sancommon/mutex.h>
#include <sancommon/report.h>

#include <stdio.h>

enum { REGISTRY, SYMBOLIZER, LOG };

static const sc_lock_type types[] = {
    [REGISTRY] = {.name = "registry", .may_lock = SC_BIT(SYMBOLIZER)}, /* To name its threads. */
    [SYMBOLIZER] = {.name = "symbolizer"},
    [LOG] = {.name = "log", .flags = SC_LOCK_LEAF}, /* Anyone may log. */
};
static sc_lock_table table = SC_LOCK_TABLE(types);

static sc_mutex registry = SC_MUTEX(&table, REGISTRY);
static sc_mutex symbolizer = SC_MUTEX(&table, SYMBOLIZER);
static sc_mutex log_file = SC_MUTEX(&table, LOG);

static void say(const char *text)
{
    sc_mutex_lock(&log_file);
    fprintf(stderr, "%s\n", text);
    sc_mutex_unlock(&log_file);
}

static void list_threads(void)
{
    sc_mutex_lock(&registry);
    sc_mutex_lock(&symbolizer);
    say("registry, then symbolizer: in order");
    sc_mutex_unlock(&symbolizer);
    sc_mutex_unlock(&registry);
}

static void describe_owner(void)
{
    sc_mutex_lock(&registry);
    say("not reached");
    sc_mutex_unlock(&registry);
}

static void print_leak(void)
{
    sc_mutex_lock(&symbolizer);
    describe_owner();
    sc_mutex_unlock(&symbolizer);
}

int main(void)
{
    sc_set_report_options(NULL); /* Any report call links the code that names places. */
    list_threads();
    print_leak();
}
