/* Frames on i686, for frame-pointer walks only. See cpu.h. */
#ifndef SCI_PLATFORM_I686_FRAMES_H
#define SCI_PLATFORM_I686_FRAMES_H

#include <stdint.h>

enum {
    SCI_CODE_BEFORE = 8,
    SCI_CODE_AFTER = 8,
    SCI_REGISTER_COUNT = 9,
    SCI_CALL_PUSHES_RETURN_ADDRESS = 1
};

static inline uintptr_t sci_cpu_strip_signature(uintptr_t address)
{
    return address;
}

#endif
