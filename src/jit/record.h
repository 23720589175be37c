/* The record of generated code, as the files of this folder share it. Changes are made under one
 * lock. Readers take none: they pin a range, which keeps it and its code whole while they read. */
#ifndef SCI_JIT_RECORD_H
#define SCI_JIT_RECORD_H

#include "base/bytes.h"
#include "base/memory.h"
#include "jit/jit.h"
#include "process/lock.h"

#include <sancommon/jit.h>

/* Memory from sci_jit_take. */
struct sci_jit_piece {
    uint8_t *bytes;
    size_t size_bytes;
};

struct sci_jit_fde_entry {
    uintptr_t code_start;
    size_t offset; /* Into the code's .eh_frame. */
};

struct sci_jit_row {
    uint32_t offset, line, column;
    uint32_t file; /* An offset from the first row. */
};

enum sci_jit_kind { SCI_JIT_FUNCTION, SCI_JIT_OBJECT, SCI_JIT_FRAMES };

/* One announcement. Behind it lie its sorted FDE entries, its description and its .eh_frame.
 * The description of a function is its rows, its name, and then file names. That of an object is a
 * struct sci_jit_piece, which holds ELF with absolute addresses. That of frames alone is the
 * pointer that they were announced by. */
struct sci_jit_code {
    uint64_t serial;
    uint32_t fde_count, row_count, description_bytes, frames_bytes;
    enum sci_jit_kind kind;
    _Atomic uint32_t replaces_code; /* It took addresses from code in the history. */

    /* Under the lock. */
    struct sci_jit_range *ranges;
    struct sci_jit_code *next;       /* In the history, or among those that wait to be freed. */
    struct sci_gdb_entry *published; /* Or NULL. */
};

static inline struct sci_jit_fde_entry *sci_jit_fde_entries(const struct sci_jit_code *code)
{
    return (struct sci_jit_fde_entry *)(code + 1);
}

static inline void *sci_jit_description(const struct sci_jit_code *code)
{
    return sci_jit_fde_entries(code) + code->fde_count;
}

static inline const uint8_t *sci_jit_frames(const struct sci_jit_code *code)
{
    return (const uint8_t *)sci_jit_description(code) + code->description_bytes;
}

static inline const struct sci_jit_row *sci_jit_rows(const struct sci_jit_code *code)
{
    return sci_jit_description(code);
}

static inline const char *sci_jit_name(const struct sci_jit_code *code)
{
    return (const char *)(sci_jit_rows(code) + code->row_count);
}

static inline const char *sci_jit_file(const struct sci_jit_code *code, size_t row)
{
    return (const char *)sci_jit_rows(code) + sci_jit_rows(code)[row].file;
}

static inline struct sci_jit_piece *sci_jit_object(const struct sci_jit_code *code)
{
    return sci_jit_description(code);
}

/* Addresses that code has, or had. The memory of a range only ever holds a range, so a reader may
 * look at the atomic members of one that was freed. It needs a pin for the others. */
struct sci_jit_range {
    _Atomic uintptr_t next[2]; /* In an index by address, and in one by address and time. */
    _Atomic uintptr_t start;
    _Atomic uint32_t size_bytes; /* 0 from its retirement until its next use. */
    _Atomic uint32_t pins;
    _Atomic sci_generation since; /* 0 until the range is met in a stack. */
    _Atomic sci_generation until; /* 0 until it is withdrawn. */
    uint64_t alias_offset;
    struct sci_jit_code *code;
    struct sci_jit_range *sibling; /* The code's next range, or the next free one. */
};

/* Empty once the range is retired. Acquire: pairs with the store that puts a range to use, so the
 * other members belong to that use. Sequential consistency serves the rule for pins, in index.c. */
static inline struct sci_span sci_jit_span(struct sci_jit_range *range)
{
    uint32_t size_bytes = atomic_load(&range->size_bytes);
    uintptr_t start = atomic_load(&range->start);
    return (struct sci_span){start, start + size_bytes};
}

/* ---- index.c ---- */

enum { SCI_JIT_ADDRESS_LEVELS = 13 /* The last holds SC_JIT_MAX_BYTES. */ };

struct sci_jit_index {
    bool is_by_time; /* It holds withdrawn ranges, and finds them by generation too. */
    void *_Atomic buckets;
    /* One bit for each level that a range was ever filed at. */
    _Atomic uint32_t address_levels, time_levels[SCI_JIT_ADDRESS_LEVELS];
};

/* Judges a range that holds the address, and is pinned. */
struct sci_jit_query;
typedef bool sci_jit_filter(struct sci_jit_range *range, const struct sci_jit_query *query);

struct sci_jit_query {
    uintptr_t address;
    sci_generation generation;
    sci_jit_filter *accepts;
    struct sci_span found; /* Set by a search that succeeds. */
};

/* Returns a pinned range that answers the query, or NULL. Lock-free. */
struct sci_jit_range *sci_jit_search(struct sci_jit_index *index, struct sci_jit_query *query);

/* All the rest of this header is for the lock's owner. */

/* Returns false if memory runs out. If it succeeds once, filing in that index never fails. */
bool sci_jit_prepare_index(struct sci_jit_index *index);
void sci_jit_file_range(struct sci_jit_index *index, struct sci_jit_range *range);
/* Does nothing if the range is not in the index. */
void sci_jit_unfile_range(struct sci_jit_index *index, struct sci_jit_range *range);
/* Unfiles the withdrawn ranges that overlap `span`, and sets *had_some if there were any.
 * Returns false if a range that is not withdrawn overlaps it. */
bool sci_jit_clear_span(struct sci_jit_index *index, struct sci_span span, bool *had_some);
/* Calls `remove` for a range of the index, which it must unfile, until none is left. */
void sci_jit_release_index(struct sci_jit_index *index, void (*remove)(struct sci_jit_range *));

/* ---- memory.c ---- */

/* Returns memory that is not zeroed, or NULL. */
void *sci_jit_take(size_t size_bytes);
void sci_jit_give_back(void *bytes, size_t size_bytes);
struct sci_jit_range *sci_jit_take_range(void);

/* Bytes that grow as they are appended to. Once that has failed, they mean nothing. */
struct sci_jit_buffer {
    struct sci_array array;
    bool has_failed;
};

/* Returns where `size` more bytes go, or NULL. */
static inline void *sci_jit_extend(struct sci_jit_buffer *out, size_t size)
{
    struct sci_array *array = &out->array;
    if (SCI_LIKELY(size < array->mapped_bytes - array->count)) {
        array->count += size;
        return (uint8_t *)array->items + array->count - size;
    }
    void *added = sci_array_add(array, 1, size);
    out->has_failed |= !added;
    return added;
}

static inline void sci_jit_emit(struct sci_jit_buffer *out, const void *bytes, size_t size)
{
    void *added = sci_jit_extend(out, size);
    if (added && size)
        sci_copy(added, bytes, size);
}

/* Overwrites bytes that were appended earlier. */
static inline void sci_jit_patch(struct sci_jit_buffer *out, size_t offset, const void *bytes,
                                 size_t size)
{
    if (!out->has_failed)
        sci_copy((uint8_t *)out->array.items + offset, bytes, size);
}

/* The CPU is little-endian, so a number's low bytes come first. */
static inline void sci_jit_emit_number(struct sci_jit_buffer *out, uint64_t value, size_t size)
{
    sci_jit_emit(out, &value, size);
}

/* Signed LEB128, which reads the same as unsigned unless it is negative. */
void sci_jit_emit_leb(struct sci_jit_buffer *out, int64_t value);
void sci_jit_emit_string(struct sci_jit_buffer *out, const char *text);
/* Starts a DWARF record with room for its length, and returns what sci_jit_end_record takes. */
size_t sci_jit_begin_record(struct sci_jit_buffer *out);
void sci_jit_end_record(struct sci_jit_buffer *out, size_t record);

/* The parts of an announcement, while it is put together. It is empty when the lock is taken. */
struct sci_jit_draft {
    struct sci_jit_buffer fde_entries, description, frames;
    uintptr_t last_cie;     /* Where the CIE that was copied last was read. */
    size_t last_cie_offset; /* Where its copy is in `frames`. */
};

extern SCI_HIDDEN struct sci_jit_draft sci_jit_draft;

/* Makes code with no ranges from the draft, or returns NULL if memory ran out at any point. */
struct sci_jit_code *sci_jit_make_code(enum sci_jit_kind kind, size_t row_count);
/* All the memory that the code takes, its ranges included. */
size_t sci_jit_footprint(const struct sci_jit_code *code);
/* Frees code whose ranges are in no index, now or once no reader has one pinned. */
void sci_jit_retire(struct sci_jit_code *code);
/* Ends a change: empties the draft, and frees what readers have let go of. */
void sci_jit_tidy_memory(void);
/* Starts afresh, without freeing what is in use or may be half changed. */
void sci_jit_abandon_memory(void);
void sci_jit_release_memory(void);

/* ---- record.c ---- */

/* Unless the lock was not acquired, the caller makes its change and then calls sci_jit_unlock,
 * which returns `status`. */
enum sci_lock_result sci_jit_lock(void);
sc_status sci_jit_unlock(enum sci_lock_result locked, sc_status status);

/* Makes `span` one of the code's ranges. Readers see it at once. */
sc_status sci_jit_add_range(struct sci_jit_code *code, struct sci_span span);
/* Withdraws the code unless `status` is SC_OK, and returns `status`. */
sc_status sci_jit_finish(struct sci_jit_code *code, sc_status status);
/* Returns the range of the function or object that holds `address` now, or NULL. */
struct sci_jit_range *sci_jit_live_range(uintptr_t address);

/* What gdb.c hands over when it first publishes code, so that only its users link it. */
struct sci_jit_debugger {
    void (*unpublish)(struct sci_jit_code *code);
    void (*repair)(void); /* After a change was cut short. */
};

extern SCI_HIDDEN const struct sci_jit_debugger *sci_jit_debugger;

/* ---- frames.c ---- */

/* Checks the FDEs that overlap `code`, and copies them to the draft. */
sc_status sci_jit_copy_frames(const struct sci_eh_frame *frames, struct sci_span code);
bool sci_jit_find_fde(const struct sci_jit_code *code, uintptr_t address,
                      struct sci_eh_frame *frames, struct sci_eh_fde *fde);

/* ---- gdb_object.c ---- */

/* Writes an ELF object for a function that was announced without one. `out` starts empty. */
void sci_jit_emit_object(struct sci_jit_buffer *out, const struct sci_jit_code *code,
                         struct sci_span span);

#endif
