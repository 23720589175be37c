/* A report always finishes and arrives whole, whatever its reader and other threads do. */
#include "printed.h"
#include "support/failures.h"

#include <sancommon/process.h>
#include <sancommon/unwind.h>

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREAD_COUNT = 2000 };

TestSuite(delivery, .timeout = 120);

static sc_depot depot;
static sc_registry threads;
static char received[sizeof printed];
static size_t received_bytes;

/* Leaves their history in `printed`. */
static void add_threads(void)
{
    sc_thread_spec spec = {.stack = sc_depot_capture(&depot, 0)};
    for (size_t i = 0; i < THREAD_COUNT; i++)
        cr_assert_eq(sc_registry_add(&threads, &spec, NULL), SC_OK);
    cr_assert_eq(sc_print_thread_history(fresh_writer(NULL), &threads, &depot), SC_OK);
    assert_contains(printed, " in add_threads ");
}

static sc_status receive(void *unused, const char *bytes, size_t size)
{
    (void)unused;
    memcpy(received + received_bytes, bytes, size);
    received_bytes += size;
    return SC_OK;
}

static sc_status receive_and_call_the_library(void *unused, const char *bytes, size_t size)
{
    char text[256];
    sc_writer nested = sc_writer_to_buffer(text, sizeof text);
    cr_assert_geq(sc_registry_counts(&threads).total, THREAD_COUNT);
    cr_assert_geq(sc_depot_get_stats(&depot).stack_count, 1);
    cr_assert_eq(sc_registry_add(&threads, NULL, NULL), SC_OK);
    cr_assert_eq(sc_print_thread_history(&nested, &threads, &depot), SC_TRUNCATED);
    return receive(unused, bytes, size);
}

Test(delivery, lets_a_callback_query_change_and_print)
{
    add_threads();
    sc_writer writer = sc_writer_to_callback(receive_and_call_the_library, NULL);
    cr_assert_eq(sc_print_thread_history(&writer, &threads, &depot), SC_OK);
    cr_assert_str_eq(received, printed);
}

static void *print_to_receiver(void *unused)
{
    sc_writer writer = sc_writer_to_callback(receive, NULL);
    sc_print_thread_history(&writer, &threads, &depot);
    return unused;
}

static sem_t may_print, has_printed;

static void *print_when_told(void *unused)
{
    sem_wait(&may_print);
    print_to_receiver(unused);
    sem_post(&has_printed);
    return unused;
}

static int query_while_another_thread_prints(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    sem_post(&may_print);
    while (sem_trywait(&has_printed) != 0 && usleep(100) == 0)
        cr_assert_eq(sc_registry_counts(&threads).total, 1);
    return 1;
}

Test(delivery, finishes_while_another_thread_holds_the_loaders_lock_and_a_freeze)
{
    sc_registry_add(&threads, &(sc_thread_spec){.stack = sc_depot_capture(&depot, 0)}, NULL);
    sem_init(&may_print, 0, 0);
    sem_init(&has_printed, 0, 0);
    pthread_t printer;
    pthread_create(&printer, NULL, print_when_told, NULL);
    sc_registry_freeze(&threads);
    dl_iterate_phdr(query_while_another_thread_prints, NULL);
    sc_registry_thaw(&threads);
    pthread_join(printer, NULL);
    assert_contains(received, "delivery.c:");
}

Test(delivery, does_not_mix_reports_from_several_threads)
{
    enum { PRINTERS = 4 };
    add_threads();
    pthread_t printers[PRINTERS];
    for (size_t i = 0; i < PRINTERS; i++)
        pthread_create(&printers[i], NULL, print_to_receiver, NULL);
    for (size_t i = 0; i < PRINTERS; i++)
        pthread_join(printers[i], NULL);
    cr_assert_eq(received_bytes, PRINTERS * strlen(printed));
    cr_assert_eq(count_of(received, printed), PRINTERS);
}

static void *read_slowly(void *fd)
{
    char bytes[700];
    for (ssize_t size; (size = read(*(int *)fd, bytes, sizeof bytes)) > 0; usleep(100))
        receive(NULL, bytes, (size_t)size);
    return NULL;
}

Test(delivery, gets_every_byte_through_a_full_non_blocking_pipe)
{
    add_threads();
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    fcntl(ends[1], F_SETPIPE_SZ, 4096);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    pthread_t reader;
    pthread_create(&reader, NULL, read_slowly, &ends[0]);
    sc_writer writer = sc_writer_to_fd(ends[1]);
    cr_assert_eq(sc_print_thread_history(&writer, &threads, &depot), SC_OK);
    close(ends[1]);
    pthread_join(reader, NULL);
    cr_assert_str_eq(received, printed);
}

Test(delivery, returns_a_failed_write_and_leaks_nothing)
{
    add_threads();
    size_t mapped_bytes = sc_mapped_bytes();
    sc_writer writer = sc_writer_to_fd(open("/dev/null", O_WRONLY));
    writer.options = &(sc_report_options){.no_symbols = true}; /* Or the cache of names grows. */
    bool failed = true;
    for (unsigned successes = 0; failed; successes++) {
        fail_once(OS_WRITE, successes);
        sc_status status = sc_print_thread_history(&writer, &threads, &depot);
        failed = stop_failing(OS_WRITE);
        cr_assert_eq(status, failed ? SC_IO_ERROR : SC_OK);
        cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
    }
}

static bool is_coloured_on_a_terminal(sc_color color)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    cr_assert(terminal >= 0 && unlockpt(terminal) == 0);
    sc_writer writer = sc_writer_to_fd(open(ptsname(terminal), O_WRONLY | O_NOCTTY));
    writer.options = &(sc_report_options){.color = color};
    cr_assert_eq(sc_print_thread_history(&writer, &threads, &depot), SC_OK);
    char text[256] = "";
    cr_assert_gt(read(terminal, text, sizeof text - 1), 0);
    return strchr(text, '\033') != NULL;
}

Test(delivery, colours_only_a_terminal_that_allows_it)
{
    sc_registry_add(&threads, NULL, NULL);
    setenv("TERM", "xterm", true);
    setenv("NO_COLOR", "", true);
    cr_assert(is_coloured_on_a_terminal(SC_COLOR_AUTO));
    cr_assert_not(is_coloured_on_a_terminal(SC_COLOR_NEVER));
    setenv("NO_COLOR", "1", true);
    cr_assert_not(is_coloured_on_a_terminal(SC_COLOR_AUTO));
    cr_assert(is_coloured_on_a_terminal(SC_COLOR_ALWAYS));
    unsetenv("NO_COLOR");
    setenv("TERM", "dumb", true);
    cr_assert_not(is_coloured_on_a_terminal(SC_COLOR_AUTO));
}

Test(delivery, prints_users_text_safely)
{
    const char *text = "a\"\\\n\177é\377\342\200\256😀\360\237";
    cr_assert_eq(sc_print_json_string(fresh_writer(NULL), text), SC_OK);
    cr_assert_str_eq(printed, "\"a\\\"\\\\\\u000a\\u007fé\\ufffd\\u202e😀\\ufffd\\ufffd\"");
    cr_assert_eq(sc_print_escaped(fresh_writer(NULL), "é\n\377"), SC_OK);
    cr_assert_str_eq(printed, "é\\x0a\\xff");
    sc_print_json_string(fresh_writer(NULL), NULL);
    cr_assert_str_eq(printed, "null");
    sc_print_escaped(fresh_writer(NULL), NULL);
    cr_assert_str_empty(printed);
}

Test(delivery, prefers_a_writers_options_to_the_processs)
{
    static const sc_report_options as_json = {.json = true}, as_text;
    cr_assert_null(sc_set_report_options(&as_json));
    sc_print_stack(fresh_writer(NULL), &depot, SC_STACK_NONE);
    cr_assert(is_json(printed));
    sc_print_stack(fresh_writer(&as_text), &depot, SC_STACK_NONE);
    cr_assert_not(is_json(printed));
    cr_assert_eq(sc_set_report_options(NULL), &as_json);
}
