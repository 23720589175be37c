/* Prints a program's thread history to stderr as it exits. The program needs no change:
 *
 *     LD_PRELOAD=build/examples/thread_history.so xz -T4 big-file
 *
 * It sees threads being made by pthread_create and thrd_create. One made some other way, such as
 * libc's timer thread, is listed with no parent if it is still running at exit. */
#include <sancommon/options.h>
#include <sancommon/real.h>
#include <sancommon/report.h>
#include <sancommon/thread_wrapper.h>
#include <sancommon/unwind.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

static sc_thread_callback name_ending_thread;

static sc_depot stacks;
static sc_registry threads = {.on_event = name_ending_thread};

static sc_report_options style;
static const sc_option option_list[] = {
    SC_OPTION_FLAG("json", &style.json, "Print one line of JSON."),
    SC_OPTION_FLAG("all_frames", &style.all_frames, "Show start-up frames too."),
    SC_OPTION_FLAG("no_symbols", &style.no_symbols, "Print modules and offsets, for offline use."),
};
static const sc_options options = SC_OPTIONS("THREAD_HISTORY_OPTIONS", option_list);

/* Creating, joining and detaching */

typedef void *thread_routine(void *);

static int create_thread(sc_stack_id stack, pthread_t *thread, const pthread_attr_t *attributes,
                         thread_routine *routine, void *argument)
{
    return sc_registry_create_thread(&threads, &(sc_thread_spec){.stack = stack},
                                     SC_REAL(pthread_create), thread, attributes, routine,
                                     argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, thread_routine *routine,
                   void *argument)
{
    return create_thread(sc_depot_capture(&stacks, 1), thread, attributes, routine, argument);
}

/* A C11 thread is a POSIX thread whose result is the low half of the pointer. */
int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    int error = create_thread(sc_depot_capture(&stacks, 1), thread, NULL,
                              (thread_routine *)(sc_function *)routine, argument);
    return error == 0 ? thrd_success : error == ENOMEM ? thrd_nomem : thrd_error;
}

/* The id is looked up first: once the call returns, a new thread may have the same handle. */
#define NOTE_ON_SUCCESS(note, function, thread, ...)                           \
    sc_thread_id id = sc_registry_find_user_id(&threads, (uintptr_t)(thread)); \
    int error = SC_REAL(function)(__VA_ARGS__);                                \
    if (error == 0)                                                            \
        note(&threads, id);                                                    \
    return error

int pthread_join(pthread_t thread, void **result)
{
    NOTE_ON_SUCCESS(sc_registry_join, pthread_join, thread, thread, result);
}

int pthread_tryjoin_np(pthread_t thread, void **result)
{
    NOTE_ON_SUCCESS(sc_registry_join, pthread_tryjoin_np, thread, thread, result);
}

int pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *limit)
{
    NOTE_ON_SUCCESS(sc_registry_join, pthread_timedjoin_np, thread, thread, result, limit);
}

int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                         const struct timespec *limit)
{
    NOTE_ON_SUCCESS(sc_registry_join, pthread_clockjoin_np, thread, thread, result, clock, limit);
}

int thrd_join(thrd_t thread, int *result)
{
    NOTE_ON_SUCCESS(sc_registry_join, thrd_join, thread, thread, result);
}

int pthread_detach(pthread_t thread)
{
    NOTE_ON_SUCCESS(sc_registry_detach, pthread_detach, thread, thread);
}

int thrd_detach(thrd_t thread)
{
    NOTE_ON_SUCCESS(sc_registry_detach, thrd_detach, thread, thread);
}

/* Names. They are the kernel's, as `ps -L` shows them, so it does not matter how they were set. */

enum { KERNEL_NAME_BYTES = 16 };

static void name_ending_thread(void *context, sc_thread_event event, sc_thread_id id, void *payload)
{
    (void)context, (void)payload;
    sc_thread_info info;
    char name[KERNEL_NAME_BYTES];
    if (event == SC_ON_FINISH && sc_registry_get(&threads, id, &info) == SC_OK &&
        info.os_id == (uint64_t)gettid() && prctl(PR_GET_NAME, name) == 0)
        sc_registry_set_name(&threads, id, name);
}

static void name_live_thread(sc_thread_id id, uint64_t os_id)
{
    char path[64], name[KERNEL_NAME_BYTES];
    sc_snprintf(path, sizeof path, "/proc/self/task/%llu/comm", (unsigned long long)os_id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, name, sizeof name);
    close(fd);
    if (length > 0) {
        name[length - 1] = '\0'; /* The kernel's newline. */
        sc_registry_set_name(&threads, id, name);
    }
}

/* A thread that is just starting or ending is in the kernel's list, but is not "running" here. */
static bool may_be_on_record(uint64_t os_id)
{
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(&threads, &cursor, &info);)
        if (info.os_id == os_id || info.state == SC_THREAD_CREATED)
            return true;
    return false;
}

static void note_live_thread(uint64_t os_id)
{
    sc_thread_id id = sc_registry_find_os_id(&threads, os_id);
    if (id == SC_THREAD_NONE && !may_be_on_record(os_id) &&
        sc_registry_add(&threads, &(sc_thread_spec){.kind = SC_THREAD_WORKER}, &id) == SC_OK)
        sc_registry_start(&threads, id, os_id);
    name_live_thread(id, os_id);
}

/* Not readdir, which allocates: _exit may come from a signal handler. */
static void note_live_threads(void)
{
    int tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent) char entries[1024];
    for (long size; (size = syscall(SYS_getdents64, tasks, entries, sizeof entries)) > 0;) {
        const struct dirent *entry;
        for (long at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent *)(const void *)&entries[at];
            if (entry->d_name[0] != '.')
                note_live_thread(strtoull(entry->d_name, NULL, 10));
        }
    }
    close(tasks);
}

/* The report */

static sc_writer output;
static struct stat output_file;
static _Atomic bool keeps_output;
static _Atomic pid_t unreported_process; /* A child of vfork shares this, and so stays silent. */
static uint64_t inherited_count;

static void follow_fork(void)
{
    unreported_process = getpid();
    inherited_count = sc_registry_counts(&threads).total;
    /* The child may be a daemon, and whoever reads a pipe waits until every writer has let go. */
    if (S_ISFIFO(output_file.st_mode) || S_ISSOCK(output_file.st_mode)) {
        sc_writer_close(&output);
        keeps_output = false;
    }
}

/* Takes hold of stderr again, unless descriptor 2 is by now one of the program's own files. */
static bool keep_output(void)
{
    struct stat file;
    if (!keeps_output && fstat(STDERR_FILENO, &file) == 0 && file.st_dev == output_file.st_dev &&
        file.st_ino == output_file.st_ino) {
        output = sc_writer_keep_fd(STDERR_FILENO);
        keeps_output = true;
    }
    return keeps_output;
}

__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;
    sc_options_load(&options);
    sc_set_report_options(&style);
    sc_registry_self(&threads);
    fstat(STDERR_FILENO, &output_file);
    keep_output();
    unreported_process = getpid();
    pthread_atfork(NULL, NULL, follow_fork);
    errno = saved_errno;
}

static void print_heading(pid_t process)
{
    if (style.json) {
        sc_printf(&output, "{\"pid\":%d,\"inherited\":%llu,\"history\":", process,
                  (unsigned long long)inherited_count);
        return;
    }
    sc_printf(&output, "==%d== Thread history of ", process);
    sc_print_escaped(&output, program_invocation_short_name);
    if (inherited_count)
        sc_printf(&output, " (forked with %llu on record; only the forking thread lived on)",
                  (unsigned long long)inherited_count);
    sc_printf(&output, "\n");
}

__attribute__((destructor)) static void report(void)
{
    pid_t process = getpid(), expected = process;
    if (!atomic_compare_exchange_strong(&unreported_process, &expected, 0) || !keep_output())
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL); /* open and read would act on it. */
    sc_registry_reap(&threads);
    note_live_threads();
    sc_report_begin();
    print_heading(process);
    sc_print_thread_history(&output, &threads, &stacks);
    sc_printf(&output, "%s", style.json ? "}\n" : "\n");
    sc_report_end();
}

/* The exit handlers that come next may close stderr. */
void exit(int status)
{
    if (unreported_process == getpid())
        keep_output();
    SC_REAL(exit)(status);
    __builtin_unreachable();
}

/* These two run no destructor. Shells and most forked children end this way. */
void _exit(int status)
{
    report();
    SC_REAL(_exit)(status);
    __builtin_unreachable();
}

void _Exit(int status)
{
    _exit(status);
}
