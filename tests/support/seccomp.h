/* Seccomp filters, for tests and for their programs in C or C++. A filter applies to the calling
 * thread and to all that it starts. Both calls fail under an emulator, which has no filters. */
#ifndef TESTS_SUPPORT_SECCOMP_H
#define TESTS_SUPPORT_SECCOMP_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>

#define LOAD_CALL_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))

static inline bool install_filter(struct sock_filter *rules, size_t count)
{
    struct sock_fprog program = {(unsigned short)count, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* Gives one verdict for the system calls in `numbers`, and another for the rest. */
static inline bool filter_system_calls(const uint32_t *numbers, size_t count, uint32_t if_listed,
                                       uint32_t otherwise)
{
    struct sock_filter rules[64] = {LOAD_CALL_NUMBER};
    if (count + 3 > sizeof rules / sizeof *rules)
        return false;
    for (size_t i = 0; i < count; i++)
        rules[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, numbers[i],
                                                    (uint8_t)(count - i), 0);
    rules[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
    rules[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, if_listed);
    return install_filter(rules, count + 3);
}

#endif
