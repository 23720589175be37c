/* Newer names that the tests use, for an old glibc on x86-64. The library and the examples are
 * built without this file. */
#ifndef TESTS_OLD_GLIBC_NAMES_H
#define TESTS_OLD_GLIBC_NAMES_H

/* Without this, glibc before 2.26 makes macros of some string functions. */
#define __NO_STRING_INLINES /* NOLINT(bugprone-reserved-identifier) */

#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SECCOMP_RET_KILL_PROCESS
#define SECCOMP_RET_KILL_PROCESS 0x80000000U
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_statx
#define SYS_execveat 322
#define SYS_statx 332
#endif

#if !__GLIBC_PREREQ(2, 26)
#define reallocarray(block, count, size) realloc(block, (size_t)(count) * (size))
#endif
#if !__GLIBC_PREREQ(2, 27)
#define memfd_create(name, flags) ((int)syscall(319, name, flags))
#endif
#if !__GLIBC_PREREQ(2, 30)
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif
#if !__GLIBC_PREREQ(2, 34)
#define _Fork() ((pid_t)syscall(SYS_fork)) /* NOLINT(bugprone-reserved-identifier) */
#endif

#endif
