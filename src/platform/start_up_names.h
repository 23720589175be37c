/* What glibc, musl and macOS call the code that starts a process, a thread or a constructor.
 * Reports use these names to leave such frames out. */
#ifndef SCI_PLATFORM_START_UP_NAMES_H
#define SCI_PLATFORM_START_UP_NAMES_H

#include <stddef.h>

enum {
    /* clone and start_thread, or _start and __libc_start_call_main. */
    SCI_MAX_UNNAMED_LIBC_FRAMES = 2,
    /* _dl_start_user, _dl_init and call_init. */
    SCI_MAX_UNNAMED_LOADER_FRAMES = 3
};

/* In these lists a final '*' stands for any rest. */
static const char *const sci_reserved_start_up_names[] = {
    "_start",     "_start_c", "_init",    "__libc_start_*", "__libc_csu_init", "__do_global_ctors*",
    "_dl_start*", "_dl_init", "__clone*", "__GI___clone*",  "_pthread_start",  "libc_start_*",
    NULL};
/* A program may use these too. */
static const char *const sci_common_start_up_names[] = {
    "clone",        "clone3", "thread_start", "start_thread", "start", "start_c11", "call_init",
    "do_init_fini", NULL};
/* These call the user's code. */
static const char *const sci_last_start_up_names[] = {"start_thread", "start",
                                                      "__libc_start_call_main", NULL};
static const char *const sci_libc_file_names[] = {"libc.so*", "libc-2.*", "libpthread*",
                                                  "ld-musl-*", NULL};
static const char *const sci_loader_file_names[] = {"ld-linux*", "ld-2.*", NULL};

#endif
