/* Forks the children that child.h describes, and collects their output. */
#include "child.h"

#include <dirent.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Terminates and maps the file, so that no caller has to free it. */
static const char *contents_of(FILE *file)
{
    off_t size = lseek(fileno(file), 0, SEEK_END);
    if (write(fileno(file), "", 1) != 1)
        abort();
    char *text = mmap(NULL, (size_t)size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0);
    if (text == MAP_FAILED)
        abort();
    char *emulators_words = strstr(text, "qemu: uncaught target signal");
    if (emulators_words)
        *emulators_words = '\0';
    fclose(file);
    return text;
}

struct outcome run_in_child(void (*body)(void))
{
    FILE *output = tmpfile(), *errors = tmpfile();
    fflush(NULL);
    pid_t child = output && errors ? fork() : -1;
    if (child < 0)
        abort();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(errors), STDERR_FILENO);
        alarm(60);
        body();
        fflush(NULL);
        _exit(0);
    }
    int status;
    while (waitpid(child, &status, 0) != child)
        continue;
    return (struct outcome){
        .exited = WIFEXITED(status),
        .exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .output = contents_of(output),
        .errors = contents_of(errors),
    };
}

static char command[8192];

static void exec_command(void)
{
    /* Criterion tells its workers apart by this variable. */
    unsetenv("BXFI_MAP");
    execl("/bin/sh", "sh", "-c", command, (char *)NULL);
    abort();
}

struct outcome run_command(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    if (length >= sizeof command)
        abort();
    return run_in_child(exec_command);
}

unsigned count_open_descriptors(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        abort();
    unsigned count = 0;
    for (struct dirent *entry; (entry = readdir(descriptors));)
        count += entry->d_name[0] != '.';
    closedir(descriptors);
    return count - 1; /* Less the listing's own. */
}

unsigned count_of(const char *text, const char *part)
{
    unsigned count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

unsigned repeats(unsigned count)
{
    return getenv("FEWER_REPEATS") ? count / 10 : count;
}
