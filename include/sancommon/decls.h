/* Linkage and attributes that every public header uses. */
#ifndef SANCOMMON_DECLS_H
#define SANCOMMON_DECLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SC_BEGIN_DECLS extern "C" {
#define SC_END_DECLS }
#else
#define SC_BEGIN_DECLS
#define SC_END_DECLS
#endif

#define SC_PRINTF(format_index, first_index) \
    __attribute__((__format__(__printf__, format_index, first_index)))
#define SC_NORETURN __attribute__((__noreturn__))

#endif
