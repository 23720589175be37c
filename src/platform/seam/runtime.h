/* The part of the seam that only src/runtime needs. */
#ifndef SCI_PLATFORM_SEAM_RUNTIME_H
#define SCI_PLATFORM_SEAM_RUNTIME_H

#include "platform/seam/core.h"

/* Returns the address that sc_real_function describes, or 0. It may take the loader's lock. */
uintptr_t sci_os_next_function(const char *name);

/* Writes the working directory's absolute path, terminated. Returns false if it cannot. */
bool sci_os_working_directory(char *out, size_t capacity);

#endif
