/* The parts of 64-bit ELF that describe a loaded image, in the CPU's own byte order. */
#ifndef SCI_FORMATS_ELF_IMAGE_H
#define SCI_FORMATS_ELF_IMAGE_H

#include "base/base.h"

struct sci_image_header {
    uint8_t identity[16];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments_offset, sections_offset;
    uint32_t flags;
    uint16_t header_bytes, segment_bytes, segment_count;
    uint16_t section_bytes, section_count, names_section;
};

struct sci_image_segment {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, file_bytes, memory_bytes, alignment;
};

struct sci_image_section {
    uint32_t name, type;
    uint64_t flags, address, offset, size_bytes;
    uint32_t link, info;
    uint64_t alignment, entry_bytes;
};

struct sci_image_note {
    uint32_t name_bytes, data_bytes, type;
    char name[4];
};

#endif
