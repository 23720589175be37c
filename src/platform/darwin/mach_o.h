/* As much of <mach-o/loader.h> as it takes to find where a loaded image was linked. */
#ifndef SCI_PLATFORM_DARWIN_MACH_O_H
#define SCI_PLATFORM_DARWIN_MACH_O_H

#include <stdint.h>

enum { SCI_LC_SEGMENT_64 = 0x19 };

struct sci_mach_header_64 {
    uint32_t magic, cputype, cpusubtype, filetype, ncmds, sizeofcmds, flags, reserved;
};

/* Every load command starts with the first two. */
struct sci_segment_command_64 {
    uint32_t cmd, cmdsize;
    char segname[16];
    uint64_t vmaddr, vmsize, fileoff, filesize;
};

/* Returns how far the loader moved an image. Its header opens the segment __TEXT, which a program
 * links at 4 GB. */
static inline uintptr_t sci_mach_o_slide(const struct sci_mach_header_64 *header)
{
    const char *command = (const char *)(header + 1);
    for (uint32_t index = 0; index < header->ncmds; index++) {
        const struct sci_segment_command_64 *segment = (const void *)command;
        if (segment->cmd == SCI_LC_SEGMENT_64 &&
            __builtin_memcmp(segment->segname, "__TEXT", sizeof "__TEXT") == 0)
            return (uintptr_t)header - (uintptr_t)segment->vmaddr;
        command += segment->cmdsize;
    }
    return (uintptr_t)header;
}

#endif
