/* Logs: a file for each process, and never one that was already there. */
#include "support/child.h"
#include "support/failures.h"

#include <sancommon/options.h>

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(log, .timeout = 120);

static char folder[] = BUILD_DIR "/tests/host/log.XXXXXX";
static sc_log output;

static void log_to_fresh_folder(void)
{
    cr_assert_not_null(mkdtemp(folder));
    snprintf(output.path, sizeof output.path, "%s/run", folder);
}

/* Returns a line "name:text" for each line of each file, with no process ids. */
static const char *take_files(void)
{
    return run_command("cd %s && grep -H . * | sed 's/[.][0-9]*/.PID/' | sort; rm -r %s", folder,
                       folder)
        .output;
}

static void say_child(void)
{
    sc_printf(sc_log_writer(&output), "child\n");
}

Test(log, gives_each_process_its_own_file)
{
    log_to_fresh_folder();
    sc_printf(sc_log_writer(&output), "parent\n");
    cr_assert_str_empty(run_in_child(say_child).errors);
    sc_printf(sc_log_writer(&output), "parent again\n");
    cr_assert_str_eq(run_command("cat %s.%d", output.path, getpid()).output,
                     "parent\nparent again\n");
    cr_assert_str_eq(take_files(), "run.PID:child\nrun.PID:parent\nrun.PID:parent again\n");
}

Test(log, passes_over_planted_links)
{
    log_to_fresh_folder();
    run_command("cd %s && echo precious >victim && ln -s victim run.%d && ln -s new run.%d.1",
                folder, getpid(), getpid());
    sc_printf(sc_log_writer(&output), "report\n");
    cr_assert_str_eq(take_files(), "run.PID.2:report\nrun.PID:precious\nvictim:precious\n");
}

Test(log, goes_on_from_its_last_number_instead_of_trying_each)
{
    log_to_fresh_folder();
    char name[SC_PATH_BYTES];
    for (unsigned number = 0; number < 20; number++) {
        sc_writer writer;
        fail_from(OS_OPEN, 2);
        cr_assert_eq(sc_writer_create(&writer, output.path, name), SC_OK);
        sc_writer_close(&writer);
    }
    cr_assert_str_eq(strrchr(name, '.'), ".19");
    take_files();
}

Test(log, creates_the_folders_of_its_path)
{
    log_to_fresh_folder();
    snprintf(output.path, sizeof output.path, "%s/new//deeper/run", folder);
    say_child();
    cr_assert_str_eq(run_command("cat %s/new/deeper/run.*; rm -r %s", folder, folder).output,
                     "child\n");
}

static void close_everything_between_reports(void)
{
    say_child();
    for (int fd = 3; fd < 4096; fd++)
        close(fd);
    say_child();
}

Test(log, starts_a_new_file_if_the_program_closes_the_first)
{
    log_to_fresh_folder();
    run_in_child(close_everything_between_reports);
    cr_assert_str_eq(take_files(), "run.PID.1:child\nrun.PID:child\n");
}

static void log_with_stdout_closed(void)
{
    close(STDOUT_FILENO);
    say_child();
    dprintf(STDOUT_FILENO, "the program's own\n");
}

Test(log, never_takes_the_number_of_a_closed_stdout)
{
    log_to_fresh_folder();
    run_in_child(log_with_stdout_closed);
    cr_assert_str_eq(take_files(), "run.PID:child\n");
}

static void say_child_twice(void)
{
    say_child();
    say_child();
}

Test(log, says_once_why_it_prints_to_stderr_instead)
{
    strcpy(output.path, "/dev/null/folder/run");
    const char *errors = run_in_child(say_child_twice).errors;
    cr_assert_eq(count_of(errors, "cannot create a log file for log_path=/dev/null/folder/run"), 1);
    assert_contains(errors, "\nchild\nchild\n");
}

static void close_streams_after_loading(void)
{
    static const sc_option list[] = {SC_OPTION_LOG_PATH(&output)};
    sc_options_load(&(sc_options)SC_OPTIONS("LOG_OPTIONS", list));
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    say_child();
}

Test(log, outlasts_a_program_that_closes_its_streams)
{
    cr_assert_str_eq(run_in_child(close_streams_after_loading).errors, "child\n");
    setenv("LOG_OPTIONS", "log_path=stdout", 1);
    cr_assert_str_eq(run_in_child(close_streams_after_loading).output, "child\n");
}

static void report_to_a_pipe_with_no_reader(void)
{
    int ends[2];
    if (pipe(ends) != 0)
        abort();
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
    sc_printf(sc_log_fatal_writer(&output), "first\n");
    sc_printf(sc_log_writer(&output), "second\n");
}

static void report_to_stderr(void)
{
    sc_printf(sc_log_fatal_writer(&output), "arrived\n");
}

Test(log, saves_a_fatal_report_in_a_file_only_if_it_has_nowhere_else_to_go)
{
    cr_assert_not_null(mkdtemp(folder));
    setenv("TMPDIR", folder, 1);
    cr_assert_str_eq(run_in_child(report_to_stderr).errors, "\narrived\n");
    run_in_child(report_to_a_pipe_with_no_reader);
    cr_assert_str_eq(take_files(), "sancommon-report.PID:first\nsancommon-report.PID:second\n");
}

static void fork_a_daemon(void)
{
    int report[2], release[2];
    if (pipe(report) != 0 || pipe(release) != 0)
        abort();
    dup2(report[1], STDERR_FILENO);
    close(report[1]);
    sc_writer *writer = sc_log_writer(&output);
    char text[16] = "";
    if (fork() == 0) {
        say_child();
        close(STDERR_FILENO);
        close(release[1]);
        _exit((int)read(release[0], text, 1));
    }
    sc_writer_close(writer);
    close(STDERR_FILENO);
    while (read(report[0], text + strlen(text), 1) > 0)
        continue;
    dprintf(STDOUT_FILENO, "%s", text);
}

Test(log, lets_a_pipe_end_while_a_forked_daemon_lives_on)
{
    cr_assert_str_eq(run_in_child(fork_a_daemon).output, "child\n");
}

static void reuse_the_kept_number(void)
{
    int report[2];
    if (pipe(report) != 0)
        abort();
    dup2(report[1], STDERR_FILENO);
    int kept = sc_log_writer(&output)->to.file.fd;
    if (fork() == 0) {
        dup2(STDERR_FILENO, kept);
        if (fork() == 0)
            dprintf(STDOUT_FILENO, "%zd", write(kept, "x", 1));
    }
    wait(NULL);
}

Test(log, leaves_a_grandchild_the_descriptors_of_its_parent)
{
    cr_assert_str_eq(run_in_child(reuse_the_kept_number).output, "1");
}

Test(log, returns_why_a_file_cannot_be_created)
{
    sc_writer writer;
    char prefix[SC_PATH_BYTES] = {0};
    memset(prefix, 'x', sizeof prefix - 1);
    cr_assert_eq(sc_writer_create(&writer, prefix, NULL), SC_INVALID_ARGUMENT);
    fail_once(OS_OPEN, 0);
    cr_assert_eq(sc_writer_create(&writer, folder, NULL), SC_IO_ERROR);
}
