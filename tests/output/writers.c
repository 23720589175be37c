/* Writers, escaping and the report gate. */
#include "base/utf8.h"
#include "output/out.h"
#include "support/child.h"
#include "support/failures.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(writers, .timeout = 120);

static char text[1 << 20];

Test(writers, fills_a_buffer_and_counts_what_did_not_fit)
{
    sc_writer writer = sc_writer_to_buffer(text, 6);
    cr_assert_eq(sc_printf(&writer, "ab%d", 123), SC_OK);
    cr_assert_eq(sc_printf(&writer, "cd"), SC_TRUNCATED);
    cr_assert_eq(sc_printf(&writer, "e"), SC_TRUNCATED);
    cr_assert_str_eq(text, "ab123");
    cr_assert_eq(writer.length, 8);
    cr_assert_eq(sci_writer_fd(&writer), SCI_NO_FD);
}

static sc_status forward_then_fail(void *next, const char *bytes, size_t size)
{
    sc_printf(next, "[%.*s]", (int)size, bytes);
    return SC_LIMIT_REACHED;
}

Test(writers, lets_a_callback_print_and_stops_at_its_failure)
{
    sc_writer inner = sc_writer_to_buffer(text, sizeof text);
    sc_writer outer = sc_writer_to_callback(forward_then_fail, &inner);
    cr_assert_eq(sc_printf(&outer, "%3000d", 1), SC_LIMIT_REACHED);
    cr_assert_eq(count_of(text, "["), 1);
    outer = sc_writer_to_callback(NULL, NULL);
    cr_assert_eq(sc_printf(&outer, "x"), SC_INVALID_ARGUMENT);
}

static void *drain_slowly(void *fd)
{
    size_t length = 0;
    for (ssize_t size; (size = read(*(int *)fd, text + length, 3000)) > 0; usleep(50))
        length += (size_t)size;
    return NULL;
}

Test(writers, delivers_every_byte_to_a_full_non_blocking_pipe)
{
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    pthread_t reader;
    pthread_create(&reader, NULL, drain_slowly, &ends[0]);
    sc_writer writer = sc_writer_to_fd(ends[1]);
    for (unsigned line = 0; line < 100; line++)
        cr_assert_eq(sc_printf(&writer, "%02999u\n", line), SC_OK);
    close(ends[1]);
    pthread_join(reader, NULL);
    cr_assert_eq(strlen(text), 300000);
    for (unsigned line = 0; line < 100; line++)
        cr_assert_eq(text[line * 3000 + 2998], '0' + (char)(line % 10));
}

Test(writers, raises_no_sigpipe_and_keeps_errno_and_a_pending_one)
{
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    close(ends[0]);
    signal(SIGPIPE, SIG_DFL);
    sc_writer writer = sc_writer_to_fd(ends[1]);
    errno = EDOM;
    sc_status status = sc_printf(&writer, "x");
    cr_assert(status == SC_IO_ERROR && errno == EDOM);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    raise(SIGPIPE);
    cr_assert_eq(sc_printf(&writer, "x"), SC_IO_ERROR);
    sigpending(&signals);
    cr_assert(sigismember(&signals, SIGPIPE));
}

static void print_past_size_limit(void)
{
    sc_writer writer = sc_writer_to_fd(fileno(tmpfile()));
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) != 0)
        abort();
    _exit(sc_printf(&writer, "x") != SC_IO_ERROR);
}

Test(writers, raises_no_sigxfsz)
{
    cr_assert(succeeded(run_in_child(print_past_size_limit)));
}

static void print_as_descriptors_change(void)
{
    sc_writer writer = sc_writer_keep_fd(STDERR_FILENO);
    int duplicate = sci_writer_fd(&writer), spare = dup(STDERR_FILENO);
    close(STDERR_FILENO);
    sc_printf(&writer, "closed, ");
    dup2(spare, STDERR_FILENO);
    dup2(STDOUT_FILENO, duplicate);
    sc_printf(&writer, "duplicate lost");
    dup2(STDOUT_FILENO, STDERR_FILENO);
    sc_status status = sc_printf(&writer, "both lost");
    sc_writer_close(&writer);
    dprintf(duplicate, "%s", sc_status_text(status));
}

Test(writers, keeps_to_its_own_file_whatever_happens_to_the_descriptors)
{
    struct outcome child = run_in_child(print_as_descriptors_change);
    cr_assert_str_eq(child.errors, "closed, duplicate lost");
    cr_assert_str_eq(child.output, sc_status_text(SC_IO_ERROR));
}

Test(writers, closes_only_a_descriptor_that_it_owns)
{
    sc_writer kept = sc_writer_keep_fd(STDERR_FILENO), borrowed = sc_writer_to_fd(STDERR_FILENO);
    int duplicate = sci_writer_fd(&kept);
    cr_assert_eq(fcntl(duplicate, F_GETFD), FD_CLOEXEC);
    sc_writer_close(&kept);
    sc_writer_close(&borrowed);
    cr_assert_eq(fcntl(duplicate, F_GETFD), -1);
    cr_assert_neq(fcntl(sci_writer_fd(&borrowed), F_GETFD), -1);
    cr_assert_eq(sc_printf(&kept, "x"), SC_IO_ERROR);
    kept = sc_writer_keep_fd(duplicate);
    cr_assert_eq(sc_printf(&kept, "x"), SC_IO_ERROR);
}

static sc_writer shared_writer;

static void *print_in_pieces(void *letter)
{
    for (unsigned round = 0; round < 200; round++) {
        sc_report_end(); /* Unpaired: it must not open another thread's gate. */
        sc_report_begin();
        for (unsigned piece = 0; piece < 10; piece++)
            sc_printf(&shared_writer, "%s", (const char *)letter);
        if (round % 20 == 0)
            usleep(100);
        sc_printf(&shared_writer, "\n");
        sc_report_end();
    }
    return NULL;
}

Test(writers, does_not_mix_reports_from_several_threads)
{
    shared_writer = sc_writer_to_buffer(text, sizeof text);
    pthread_t other;
    pthread_create(&other, NULL, print_in_pieces, "a");
    print_in_pieces("b");
    pthread_join(other, NULL);
    cr_assert_eq(count_of(text, "aaaaaaaaaa\n"), 200);
    cr_assert_eq(count_of(text, "bbbbbbbbbb\n"), 200);
}

static void *end_inside_a_report(void *unused)
{
    sc_report_begin();
    sc_report_begin();
    return unused;
}

Test(writers, outlives_a_thread_that_ends_inside_a_report)
{
    pthread_t thread;
    pthread_create(&thread, NULL, end_inside_a_report, NULL);
    pthread_join(thread, NULL);
    shared_writer = sc_writer_to_buffer(text, sizeof text);
    cr_assert_eq(sc_printf(&shared_writer, "x"), SC_OK);
    pthread_create(&thread, NULL, print_in_pieces, "a");
    pthread_join(thread, NULL);
    cr_assert_eq(shared_writer.length, 1 + 200 * 11);
}

Test(writers, prints_with_no_memory)
{
    fail_from(OS_MAP, 0);
    shared_writer = sc_writer_to_buffer(text, sizeof text);
    sc_report_begin();
    cr_assert(stop_failing(OS_MAP));
    cr_assert_eq(sc_printf(&shared_writer, "nested"), SC_OK);
    sc_report_end();
}

static const char *escaped(const char *name)
{
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    struct sci_out out;
    sci_out_begin(&out, &writer);
    sci_out_escaped(&out, name);
    sci_out_end(&out);
    return text;
}

Test(writers, escapes_controls_and_invalid_utf8)
{
    cr_assert_str_eq(escaped("plain é € 😀"), "plain é € 😀");
    cr_assert_str_eq(escaped("a\nb\x1b[0m\x7f"), "a\\x0ab\\x1b[0m\\x7f");
    cr_assert_str_eq(escaped("\xc2\x9b \xe2\x80\xa8"), "\\xc2\\x9b \\xe2\\x80\\xa8");
    /* The marks that change the direction of text, and a joiner that does not. */
    cr_assert_str_eq(escaped("\xd8\x9c \xe2\x80\x8e \xe2\x80\x8f \xe2\x80\x8d"),
                     "\\xd8\\x9c \\xe2\\x80\\x8e \\xe2\\x80\\x8f \xe2\x80\x8d");
    cr_assert_str_eq(escaped("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xff \xe2\x82"),
                     "\\xc0\\xaf \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xff \\xe2\\x82");
}

Test(writers, cuts_text_between_characters)
{
    cr_assert_eq(sci_utf8_fit("a€b", 3), 1);
    cr_assert_eq(sci_utf8_fit("a€b", 4), 4);
    cr_assert_eq(sci_utf8_fit("a€b", 9), 5);
}
