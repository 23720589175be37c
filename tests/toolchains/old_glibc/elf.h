/* Adds what <elf.h> lacks in an old glibc. */
#include_next <elf.h>

#ifndef SHF_COMPRESSED
#define SHF_COMPRESSED 0x800
#define EM_RISCV 243
#endif
#ifndef AT_MINSIGSTKSZ
#define AT_MINSIGSTKSZ 51
#endif
