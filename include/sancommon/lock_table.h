/* A runtime's lock order, as one table of mutex types. Between two tables only the rule for leaves
 * is checked, and between two copies of the library nothing is. */
#ifndef SANCOMMON_LOCK_TABLE_H
#define SANCOMMON_LOCK_TABLE_H

#include "writer.h"

SC_BEGIN_DECLS

#define SC_MAX_LOCK_TYPES 64
#define SC_BIT(type) ((uint64_t)1 << (type))

/* May be locked under any type but a leaf. Nothing may be locked under it. */
#define SC_LOCK_LEAF 1u
/* Several mutexes of this type may be held, taken in ascending address order. */
#define SC_LOCK_MULTI 2u
/* With SC_LOCK_MULTI: the caller vouches for another order, and addresses are not compared. */
#define SC_LOCK_ANY_ORDER 4u

typedef struct sc_lock_type {
    const char *name;  /* An entry with no name defines no type. */
    uint64_t may_lock; /* SC_BIT of each type that may be locked under this one. Transitive. */
    unsigned flags;
} sc_lock_type;

typedef struct sc_lock_table {
    const sc_lock_type *types;
    size_t count;
    /* Private. Filled at first use. */
    uint64_t forbidden_under[SC_MAX_LOCK_TYPES] __attribute__((__aligned__(8)));
    uint32_t id;
} sc_lock_table;

/* clang-format off */
#define SC_LOCK_TYPE(name, may_lock, flags) {(name), (may_lock), (flags)}
#define SC_LOCK_TABLE(types) {(types), sizeof(types) / sizeof((types)[0]), {0}, 0}
/* clang-format on */

/* Checks a table now, instead of at the first lock.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Returns SC_BAD_LOCK_TABLE, and prints the reason to `explanation` unless it is NULL. */
sc_status sc_lock_table_validate(sc_lock_table *table, sc_writer *explanation);

/* Prints a table as a Graphviz graph. A table with a cycle prints too.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Returns the writer's status, or SC_BAD_LOCK_TABLE if there are too many types. */
sc_status sc_print_lock_table(sc_writer *writer, const sc_lock_table *table);

SC_END_DECLS

#endif
