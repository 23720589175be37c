/* Reads of memory that may not be mapped. */
#include "base/window.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

TestSuite(checked_reads, .timeout = 120);

static void assert_reads_are_checked(void)
{
    enum { PAGE_BYTES = 64 << 10 };
    char *page = mmap(NULL, 2 * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
    page[PAGE_BYTES - 1] = 'x';
    uintptr_t end = (uintptr_t)page + PAGE_BYTES;
    char bytes[4];
    cr_assert(sci_os_read_memory(end - 3, bytes, 3) && bytes[2] == 'x');
    cr_assert_not(sci_os_read_memory(end - 3, bytes, 4));
    cr_assert_not(sci_os_read_memory(0, bytes, 1));
    cr_assert_not(sci_os_read_memory(UINTPTR_MAX, bytes, 1));
    cr_assert_eq(sci_window_copy(&(struct sci_window){0}, end - 3, bytes, 4), 3);
}

Test(checked_reads, stop_at_an_unreadable_page)
{
    assert_reads_are_checked();
}

/* For the calling thread only. */
static void forbid_system_call(uint32_t number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){SCI_COUNT(filter), filter});
}

Test(checked_reads, stop_there_when_a_sandbox_forbids_the_usual_call)
{
    forbid_system_call(SYS_process_vm_readv);
    /* qemu has no filters, but lacks the call anyway. */
    cr_assert_eq(syscall(SYS_process_vm_readv, 0, NULL, 0, NULL, 0, 0), -1);
    assert_reads_are_checked();
    forbid_system_call(SYS_pipe2);
    assert_reads_are_checked();
}
