/* The list of loaded objects that the loader keeps for debuggers. */
#ifndef SCI_PLATFORM_LINUX_LIBC_LINK_MAP_H
#define SCI_PLATFORM_LINUX_LIBC_LINK_MAP_H

#include "platform/os.h"

#include <link.h>

/* Returns what the loader left in the program's DT_DEBUG entry, or NULL. */
const struct r_debug *sci_loader_debug_record(void);

/* Returns the first entry of an object's dynamic section that has `tag`, or NULL. */
const ElfW(Dyn) * sci_dynamic_entry(const struct link_map *object, intptr_t tag);

/* Returns what that entry points to, or NULL. */
const void *sci_dynamic_table(const struct link_map *object, intptr_t tag);

/* getauxval, but it keeps errno. */
uintptr_t sci_auxiliary_value(unsigned type);

#endif
