/* The part of the seam that names code on a port with no symbolizer. */
#ifndef SCI_PLATFORM_SEAM_CODE_NAME_H
#define SCI_PLATFORM_SEAM_CODE_NAME_H

#include "platform/seam/core.h"

/* The strings are the loader's, and go when the module does. */
struct sci_code_name {
    const char *module;
    uintptr_t module_offset;
    const char *symbol; /* Or NULL. */
    uintptr_t symbol_offset;
};

/* Returns false if no module has the address. It may take the loader's lock. */
bool sci_os_name_code(uintptr_t address, struct sci_code_name *name);

#endif
