/* The list of loaded objects that the loader keeps for debuggers. */
#ifndef SCI_PLATFORM_LINUX_LIBC_LINK_MAP_H
#define SCI_PLATFORM_LINUX_LIBC_LINK_MAP_H

#include "platform/os.h"

#include <link.h>

/* Returns the loader's record, whose list is not empty, or NULL in a static program. */
const struct r_debug *sci_loader_debug_record(void);

/* The objects up to this one were loaded at start. They stay, so their entries need no lock. */
const struct link_map *sci_last_start_object(const struct r_debug *loader);

/* Returns the first entry of an object's dynamic section that has `tag`, or NULL. */
const ElfW(Dyn) * sci_dynamic_entry(const struct link_map *object, intptr_t tag);

/* Returns what that entry points to, or NULL. */
const void *sci_dynamic_table(const struct link_map *object, intptr_t tag);

/* Returns the default version of a symbol that an object defines and exports, or NULL. */
const ElfW(Sym) * sci_exported_symbol(const struct link_map *object, const char *name);

/* Changes the value that the loader finds in such a symbol, which must be writable.
 * sci_exported_symbol goes on giving the old one. For one thread at a time. */
enum { SCI_MAX_REDIRECTED_SYMBOLS = 20 };
void sci_redirect_symbol(const ElfW(Sym) * symbol, uintptr_t value);

/* True if an object leaves a symbol for another to define. */
bool sci_imports_symbol(const struct link_map *object, const char *name);

/* Returns the address of the first exported symbol among the objects that were loaded at start, or
 * 0.
 */
uintptr_t sci_start_symbol(const char *name, size_t *size_bytes);

/* getauxval, but it keeps errno. */
uintptr_t sci_auxiliary_value(unsigned type);

#endif
