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

#endif
