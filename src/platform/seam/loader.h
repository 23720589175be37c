/* The part of the seam that finds loaded ELF images. None of it takes a lock. */
#ifndef SCI_PLATFORM_SEAM_LOADER_H
#define SCI_PLATFORM_SEAM_LOADER_H

#include "platform/seam/core.h"

struct sci_image {
    uintptr_t header; /* The address of its ELF header. */
    /* The address of the loader's pointer to its name, or 0. Both go when the image does. */
    uintptr_t name_slot;
    bool may_be_unmapped; /* The loader lists an image for a moment after unmapping it. */
};

enum sci_loader_answer { SCI_LOADER_HAS_IMAGE, SCI_LOADER_HAS_NONE, SCI_LOADER_CANNOT_SAY };

enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image);

/* The images that are known without the loader. The last is the one that holds this library. */
enum sci_fixed_image { SCI_IMAGE_PROGRAM, SCI_IMAGE_VDSO, SCI_IMAGE_OWN, SCI_FIXED_IMAGE_COUNT };

/* Returns the address of the image's ELF header, or 0. */
uintptr_t sci_os_fixed_image(enum sci_fixed_image which);

/* True only if the image with this dynamic section was loaded at start, and so stays. */
bool sci_os_was_loaded_at_start(uintptr_t dynamic_section);

/* Adjacent mappings of one file, from its first byte, with code among them. */
struct sci_mapped_file {
    uintptr_t start;
    uint64_t inode;
    char *path; /* The caller's buffer of SCI_PATH_BYTES, or NULL. */
};

enum { SCI_PATH_BYTES = 4096 };

/* Asks the kernel for the last file that is mapped at or below `address`. Slow.
 * Returns false if there is none, or if it is not mapped like an image. */
bool sci_os_find_mapped_file(uintptr_t address, struct sci_mapped_file *file);

#endif
