/* While x86's trap flag is set, each instruction raises SIGTRAP. */
#ifndef TESTS_PROGRAMS_TRAP_FLAG_H
#define TESTS_PROGRAMS_TRAP_FLAG_H

enum { TRAP_FLAG = 0x100 };

/* It keeps its table right at each instruction. */
void flip_trap_flag(void);
__asm__(".text\n"
        "flip_trap_flag: .cfi_startproc\n"
        "pushfq; .cfi_adjust_cfa_offset 8\n"
        "xorq $0x100, (%rsp)\n"
        "popfq; .cfi_adjust_cfa_offset -8\n"
        "ret; .cfi_endproc\n");

#endif
