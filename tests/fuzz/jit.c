/* Announces the input as an ELF object, or else as an .eh_frame, and reads back what is accepted.
 */
#include "jit/jit.h"

#include <sancommon/jit.h>
#include <sancommon/symbolize.h>

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static void use_and_withdraw(void *address)
{
    sc_place place = {0};
    struct sci_eh_frame frames;
    struct sci_eh_fde fde;
    struct sci_jit_range *pinned = sci_jit_pin_fde((uintptr_t)address, &frames, &fde);
    if (pinned)
        sci_jit_unpin(pinned);
    sci_jit_look_up((uintptr_t)address);
    sc_symbolize(&place, (uintptr_t)address, SC_EXACT_PC, 0);
    sc_place_release(&place);
    if (sc_jit_publish(address) != SC_OK || sc_jit_withdraw(address) != SC_OK)
        abort();
}

/* An object that was accepted has a whole section table, and some code. */
static void *first_code_of(const uint8_t *object)
{
    Elf64_Ehdr header;
    Elf64_Shdr section = {0};
    memcpy(&header, object, sizeof header);
    for (size_t index = 1; ~section.sh_flags & (SHF_ALLOC | SHF_EXECINSTR) || !section.sh_size;
         index++)
        memcpy(&section, object + header.e_shoff + index * sizeof section, sizeof section);
    return (void *)section.sh_addr;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    /* PC-relative pointers lead to the neighbourhood of the input. */
    enum { CODE_BYTES = 1 << 17 };
    sc_jit_set_history_limit(1 << 20);
    sc_jit_code code = {(void *)((uintptr_t)bytes - CODE_BYTES / 2), CODE_BYTES, "fuzzed",
                        .eh_frame = bytes, .eh_frame_bytes = size};
    if (sc_jit_announce_object(bytes, size) == SC_OK)
        use_and_withdraw(first_code_of(bytes));
    else if (sc_jit_announce(&code) == SC_OK)
        use_and_withdraw((void *)bytes);
    return 0;
}
