/* What a registry keeps, and how readers see it without a lock.
 *
 * One writer at a time changes one record by a commit. It writes the new words and the new counts
 * into the spare one of two commit buffers, bumps `sequence`, and only then copies the words into
 * the record. A reader that meets a record under change takes those words from the buffer instead.
 * So whichever instruction the writer stops at, readers get a whole entry and matching counts.
 * A step commits only the state and the OS id, which is all that the usual lifecycle changes.
 *
 * Nothing that a reader can reach is unmapped before the registry is destroyed. */
#ifndef SCI_THREAD_REGISTRY_STATE_H
#define SCI_THREAD_REGISTRY_STATE_H

#include "process/thread.h"

#include <sancommon/thread_registry.h>

/* An id is the thread's number plus one, above the slot of its record. */
enum { SCI_THREAD_SLOT_BITS = 24, SCI_RECORDS_PER_CHUNK = 64 };
#define SCI_MAX_THREAD_SLOTS (UINT32_C(1) << SCI_THREAD_SLOT_BITS)
#define SCI_MAX_THREAD_NUMBERS ((UINT64_C(1) << (64 - SCI_THREAD_SLOT_BITS)) - 1)

/* The state of a record that was never used, or was dropped or withdrawn. It keeps its last id. */
#define SCI_THREAD_VACANT ((sc_thread_state)0)

struct sci_thread_entry {
    /* The thread for which sc_registry_self gives this record, or 0. It outlasts the finish. */
    sci_thread_serial owner;
    sc_thread_info info;
};

enum {
    SCI_OWNER_WORD,
    SCI_ID_WORD,
    SCI_STATE_WORD, /* With the kind. */
    SCI_OS_ID_WORD,
    /* Enough of an entry for its id, state, kind and both keys. */
    SCI_ENTRY_HEAD_WORDS = offsetof(struct sci_thread_entry, info.parent) / sizeof(uint64_t),
    SCI_ENTRY_WORDS = sizeof(struct sci_thread_entry) / sizeof(uint64_t)
};

/* The first four are in the order of the states that they count. */
enum sci_thread_tally {
    SCI_DROPPED_TALLY,
    SCI_CREATED_TALLY,
    SCI_RUNNING_TALLY,
    SCI_ENDED_TALLY,
    SCI_PEAK_TALLY,
    SCI_TALLY_COUNT
};

/* What the wrapper of pthread_create hands to a new thread. */
struct sci_thread_launch {
    struct sci_registry *state; /* Not NULL while a real thread is on its way to start. */
    void *(*routine)(void *);
    void *argument;
    sci_signal_mask signals;
};

/* The runtime's payload follows it. */
struct sci_thread_record {
    union {
        _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint64_t words[SCI_ENTRY_WORDS];
        struct sci_thread_entry entry; /* For the writer to read. */
    };
    _Atomic uint32_t version; /* Odd during a commit. */
    /* One while it is on record, and one for each callback in flight. Only kept for callbacks. */
    _Atomic uint32_t references;
    struct sci_thread_record *next; /* Among the ended records, or the spare ones. */
    struct sci_thread *owner_block;
    struct sci_thread_launch launch;
};

enum sci_thread_key { SCI_BY_OS_ID, SCI_BY_USER_ID, SCI_THREAD_KEY_COUNT };

/* Everything that moves as it grows. Outgrown ones stay for slow readers. */
struct sci_thread_tables {
    struct sci_thread_tables *outgrown;
    size_t size_bytes;
    uint32_t chunk_capacity;
    unsigned index_bits;
    uint32_t key_counts[SCI_THREAD_KEY_COUNT];
    _Atomic uint32_t *cells[SCI_THREAD_KEY_COUNT];
    char *chunks[];
};

struct sci_thread_commit {
    _Atomic(struct sci_thread_record *) record;
    _Atomic uint32_t is_step;
    _Atomic uint64_t tallies[SCI_TALLY_COUNT];
    _Atomic uint64_t entry[SCI_ENTRY_WORDS];
};

struct sci_registry {
    /* Rarely written, so sc_registry_self shares no cache line with changes. */
    _Atomic(struct sci_thread_tables *) tables;
    _Atomic uint32_t slot_count;
    size_t record_bytes;
    sc_registry settings;

    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint32_t sequence;
    _Atomic uint32_t index_moves;
    struct sci_thread_commit commits[2];

    /* Vacant records whose last callback has returned, on their way to `spare`. */
    _Atomic(struct sci_thread_record *) released;
    /* Starting and exiting threads that are using it. sc_registry_destroy waits for them. */
    _Atomic uint32_t visitors;
    _Atomic sci_thread_serial freezer;
    _Atomic uint32_t thaws; /* Delayed changes sleep on this. */

    /* The rest is guarded by the lock of changes. */
    uint32_t freeze_depth;
    uint64_t tallies[SCI_TALLY_COUNT];
    struct sci_thread_record *spare;
    uint64_t next_number;
    uint64_t running_after_reap;
    struct sci_thread_record *oldest_ended, **ended_tail;
    struct sci_registry *next;
};

static inline uint32_t sci_thread_slot(sc_thread_id id)
{
    return (uint32_t)id & (SCI_MAX_THREAD_SLOTS - 1);
}

static inline bool sci_thread_has_ended(const sc_thread_info *info)
{
    return info->state >= SC_THREAD_FINISHED;
}

/* Returns NULL until the first change, and for a NULL registry. */
static inline struct sci_registry *sci_registry_state(sc_registry *registry)
{
    /* Acquire: pairs with the store that publishes a new state. */
    return registry ? atomic_load_explicit(SCI_ATOMIC(registry->state), memory_order_acquire)
                    : NULL;
}

/* Returns NULL past the last slot. */
static inline struct sci_thread_record *sci_registry_record(struct sci_registry *state, size_t slot)
{
    /* Acquire, twice: pairs with the stores that publish a slot and the tables that hold it. */
    if (slot >= atomic_load_explicit(&state->slot_count, memory_order_acquire))
        return NULL;
    struct sci_thread_tables *tables = atomic_load_explicit(&state->tables, memory_order_acquire);
    char *chunk = tables->chunks[slot / SCI_RECORDS_PER_CHUNK];
    return (void *)(chunk + slot % SCI_RECORDS_PER_CHUNK * state->record_bytes);
}

/* Returns the record in the slot that `id` names, whichever thread has it. `state` may be NULL. */
static inline struct sci_thread_record *sci_registry_record_of(struct sci_registry *state,
                                                               sc_thread_id id)
{
    return state ? sci_registry_record(state, sci_thread_slot(id)) : NULL;
}

static inline void *sci_registry_payload(struct sci_registry *state,
                                         struct sci_thread_record *record)
{
    return state->settings.payload_bytes ? record + 1 : NULL;
}

/* Says whether `id` is the thread in `info`, which comes from the slot that `id` names. */
static inline sc_status sci_thread_id_status(const sc_thread_info *info, sc_thread_id id)
{
    /* Slots are first used in order, so no thread has a number below that of its slot. */
    if (id >> SCI_THREAD_SLOT_BITS <= sci_thread_slot(id) || id > info->id)
        return SC_UNKNOWN_THREAD;
    return id == info->id && info->state != SCI_THREAD_VACANT ? SC_OK : SC_STALE_THREAD;
}

/* commit.c */

/* Copies the first `word_count` words of a record's entry. Lock-free. */
void sci_registry_read(struct sci_registry *state, const struct sci_thread_record *record,
                       struct sci_thread_entry *entry, size_t word_count);
sc_thread_counts sci_registry_read_counts(struct sci_registry *state);

/* The rest are for the writer. They keep the counts and the indexes in step. */

/* Replaces the entry of a record that is not vacant. */
void sci_registry_commit(struct sci_registry *state, struct sci_thread_record *record,
                         const struct sci_thread_entry *entry);
/* Describes a new thread in a vacant record, which stays vacant until its first step. */
void sci_registry_fill(struct sci_thread_record *record, sc_thread_id id,
                       const sc_thread_spec *spec, const char name[SC_THREAD_NAME_BYTES]);
/* Finishes the last commit that took effect, for a writer that never will. */
void sci_registry_redo_commit(struct sci_registry *state);

/* index.c */

/* Returns the value under which an entry would belong in an index, in the state `state` and with
 * the OS id `os_id`, or 0 if it would not belong. */
static inline uint64_t sci_thread_key_with(const struct sci_thread_entry *entry,
                                           enum sci_thread_key key, sc_thread_state state,
                                           uint64_t os_id)
{
    if (state == SCI_THREAD_VACANT)
        return 0;
    if (key == SCI_BY_USER_ID)
        return state <= SC_THREAD_FINISHED ? entry->info.user_id : 0;
    /* An ended thread stays, so that its late destructors still find their record. */
    bool has_os_thread = entry->owner || state == SC_THREAD_RUNNING;
    return has_os_thread && entry->info.kind != SC_THREAD_FIBER ? os_id : 0;
}

static inline uint64_t sci_thread_key_of(const struct sci_thread_entry *entry,
                                         enum sci_thread_key key)
{
    return sci_thread_key_with(entry, key, entry->info.state, entry->info.os_id);
}

/* A quick test for the writer: true means that no record has the key. */
static inline bool sci_thread_key_is_surely_free(struct sci_registry *state,
                                                 enum sci_thread_key key, uint64_t value)
{
    struct sci_thread_tables *tables = state->tables;
    return !value || !tables || !tables->cells[key][sci_hash_index(value, tables->index_bits)];
}

/* Returns the record with a key and copies the head of its entry, or returns NULL. Lock-free. */
struct sci_thread_record *sci_registry_look_up(struct sci_registry *state, enum sci_thread_key key,
                                               uint64_t value, struct sci_thread_entry *head);
void sci_registry_index_add(struct sci_thread_tables *tables, enum sci_thread_key key,
                            uint64_t value, uint32_t slot);
void sci_registry_index_remove(struct sci_registry *state, enum sci_thread_key key, uint64_t value,
                               uint32_t slot);
/* Enters every record into the empty indexes of `tables`. */
void sci_registry_index_all(struct sci_registry *state, struct sci_thread_tables *tables);

/* storage.c */

sc_status sci_registry_map(const sc_registry *settings, struct sci_registry **mapped);
void sci_registry_unmap(struct sci_registry *state);
/* Makes room in the indexes for the keys of one more thread. For the writer. */
sc_status sci_registry_reserve_keys(struct sci_registry *state);
/* Finds a vacant record with a zeroed payload, and the id that it is to have. For the writer. */
sc_status sci_registry_take_record(struct sci_registry *state, struct sci_thread_record **taken,
                                   sc_thread_id *id);
/* Makes a vacant record available again, without the lock. */
void sci_registry_give_back_record(struct sci_registry *state, struct sci_thread_record *record);

#endif
