/* The input is a whole ELF object. It is read from memory, so no link in it leads to a file. */
#include "fuzz/symbols_lookups.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    look_up_all_over(data, size, SC_EXACT_PC);
    look_up_all_over(data, size, SC_DATA_ADDRESS);
    return 0;
}
