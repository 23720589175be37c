/* Demangling for the rest of the library. */
#ifndef SCI_DEMANGLE_DEMANGLE_H
#define SCI_DEMANGLE_DEMANGLE_H

#include "base/base.h"

/* GNU's is what c++filt prints, and what reports show. LLVM's is what llvm-symbolizer prints, and
 * so what people copy from a sanitizer's report into a suppression. */
enum sci_spelling { SCI_GNU_SPELLING, SCI_LLVM_SPELLING };

enum { SCI_MAX_MANGLED_BYTES = UINT16_MAX, SCI_MAX_DEMANGLED_BYTES = 256 * 1024 };

/* As sc_demangle, in either spelling. */
size_t sci_demangle(const char *name, enum sci_spelling spelling, char *out, size_t capacity);

/* Old versions of gcc number the parts of a few C++ names in their own way. The name alone does not
 * always show that, but the binary that it is from may. */
enum sci_compiler { SCI_ANY_COMPILER, SCI_GCC_BEFORE_13, SCI_COMPILER_FROM_13 };

/* False if `name`, which may be NULL, is surely none of those. */
bool sci_depends_on_compiler(const char *name);
/* Takes the DW_AT_producer of the unit that the name is from, or NULL. */
enum sci_compiler sci_compiler_in_producer(const char *producer);
/* Takes a whole .comment section, in which each compiler of a binary has left its version. */
enum sci_compiler sci_compiler_in_comment(const char *comment, size_t size);
/* As sc_demangle, for a name from that compiler. */
size_t sci_demangle_from(enum sci_compiler compiler, const char *name, char *out, size_t capacity);

#endif
