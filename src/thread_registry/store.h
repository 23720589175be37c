/* What a registry keeps, and how readers see it without a lock.
 *
 * One writer at a time replaces one record's entry, in a commit:
 *
 *  1. It writes the new entry and the new counts into the spare one of two commit buffers.
 *  2. It makes the record's `version` odd, and increments `sequence`. The change has taken effect.
 *  3. It copies the entry into the record, and makes `version` even.
 *
 * A reader that meets an odd version takes the entry from the buffer. So at whichever instruction
 * the writer stops, readers get a whole entry and matching counts. A reader retries only if the
 * writer has made progress.
 *
 * Every store of the protocol releases and every load acquires, and they pair with each other: a
 * reader that sees a word of some commit also sees the `version` or `sequence` stored before it.
 *
 * Nothing that a reader can reach is unmapped before the registry is destroyed. */
#ifndef SCI_THREAD_REGISTRY_STORE_H
#define SCI_THREAD_REGISTRY_STORE_H

#include "base/bytes.h"
#include "process/lock.h"

#include <sancommon/thread_registry.h>

#define SCI_REGISTRY_LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define SCI_REGISTRY_STORE(object, value) \
    atomic_store_explicit(&(object), value, memory_order_release)

/* An id is the thread's number plus one, above the slot of its record. So a lookup is an array
 * access, and a reused slot is never mistaken for its earlier thread. */
enum { SCI_THREAD_SLOT_BITS = 24, SCI_RECORDS_PER_CHUNK = 64 };
#define SCI_MAX_THREAD_SLOTS (UINT32_C(1) << SCI_THREAD_SLOT_BITS)

/* The state of a record that was never used, or was dropped or withdrawn. It keeps its last id. */
#define SCI_THREAD_VACANT ((sc_thread_state)0)

/* The part of a record that readers see. */
struct sci_thread_entry {
    /* The thread for which sc_registry_self gives this record, or 0. It outlasts the finish. */
    sci_thread_serial owner;
    sc_thread_info info;
};

/* Readers and the writer share an entry as atomic words. */
#define SCI_WORDS_IN(type) (sizeof(type) / sizeof(uint64_t))
#define SCI_ENTRY_WORD(member) (offsetof(struct sci_thread_entry, member) / sizeof(uint64_t))
enum { SCI_ENTRY_WORDS = SCI_WORDS_IN(struct sci_thread_entry) };

/* A member of a circular list, or the list's head. `next` is NULL while it is on no list. */
struct sci_link {
    _Atomic(struct sci_link *) next;
    struct sci_link *previous;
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
    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint32_t version;
    union {
        _Atomic uint64_t words[SCI_ENTRY_WORDS];
        struct sci_thread_entry entry; /* For the writer to read. */
    };
    /* Not 0 while a callback for this record has yet to return. See change.c. */
    _Atomic uint32_t pending_events;
    uint32_t slot;
    struct sci_link by_age, by_state, by_spare_index; /* See the lists of struct sci_registry. */
    struct sci_thread *owner_state;
    struct sci_thread_launch launch;
};

_Static_assert(sizeof(struct sci_thread_record) <= 256, "docs/thread-registry.md gives this size");

#define SCI_RECORD_OF(link, member) \
    ((struct sci_thread_record *)((char *)(link)-offsetof(struct sci_thread_record, member)))

enum sci_thread_key { SCI_BY_OS_ID, SCI_BY_USER_ID, SCI_THREAD_KEY_COUNT };

/* Everything that doubles as it fills. Outgrown tables stay, for slow readers. */
struct sci_thread_tables {
    struct sci_thread_tables *outgrown;
    size_t chunk_capacity;
    unsigned cell_bits;
    _Atomic uint32_t *cells[SCI_THREAD_KEY_COUNT]; /* See key_tables.c. */
    char *chunks[];
};

struct sci_thread_commit {
    _Atomic(struct sci_thread_record *) record;
    _Atomic uint64_t counts[SCI_WORDS_IN(sc_thread_counts)];
    _Atomic uint64_t entry[SCI_ENTRY_WORDS];
};

struct sci_registry {
    /* Rarely written, so sc_registry_self shares no cache line with changes. */
    _Atomic(struct sci_thread_tables *) tables;
    _Atomic uint32_t slot_count;
    size_t record_bytes;
    sc_registry settings;

    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint32_t sequence;
    _Atomic uint32_t cell_moves;
    struct sci_thread_commit commits[2];

    /* Starting and exiting threads that are using it. sc_registry_destroy waits for them. */
    _Atomic uint32_t visitors;
    struct sci_lock freeze;
    uint32_t nested_freezes; /* The holder's, beyond its first. */

    /* Only the writer changes the rest. Commits keep the lists, each with its oldest first. */
    struct sci_link on_record;                 /* by_age: all that are not vacant. */
    struct sci_link joinable, settled, vacant; /* by_state. Settled means joined or detached. */
    struct sci_link spare_indexes; /* by_spare_index: no longer live, and nobody took the index. */
    sc_thread_counts counts;
    uint64_t number_count;
    uint32_t index_count;
    uint32_t keyed_count; /* Records that have a key, or may yet be given one. */
    uint64_t running_after_reap;
    struct sci_registry *next;
};

static inline uint32_t sci_thread_slot(sc_thread_id id)
{
    return (uint32_t)id & (SCI_MAX_THREAD_SLOTS - 1);
}

static inline bool sci_thread_is_live(sc_thread_state state)
{
    return state == SC_THREAD_CREATED || state == SC_THREAD_RUNNING;
}

static inline sc_thread_state sci_state_once_finished(const sc_thread_info *info)
{
    return info->detached ? SC_THREAD_DETACHED : SC_THREAD_FINISHED;
}

/* Says whether `id` is the thread in `info`, which comes from the slot that `id` names. */
static inline sc_status sci_thread_id_status(const sc_thread_info *info, sc_thread_id id)
{
    /* Slots are first used in order, so no thread has a number below that of its slot. */
    if (id >> SCI_THREAD_SLOT_BITS <= sci_thread_slot(id) || id > info->id)
        return SC_UNKNOWN_THREAD;
    return id == info->id && info->state != SCI_THREAD_VACANT ? SC_OK : SC_STALE_THREAD;
}

/* Returns the value under which an entry belongs in a key's table, or 0 if it does not belong. */
static inline uint64_t sci_thread_key_of(const struct sci_thread_entry *entry,
                                         enum sci_thread_key key)
{
    const sc_thread_info *info = &entry->info;
    if (key == SCI_BY_USER_ID)
        return sci_thread_is_live(info->state) || info->state == SC_THREAD_FINISHED ? info->user_id
                                                                                    : 0;
    if (info->state == SCI_THREAD_VACANT || info->kind == SC_THREAD_FIBER)
        return 0;
    /* An ended thread stays, so that its late destructors still find their record. */
    return entry->owner || info->state == SC_THREAD_RUNNING ? info->os_id : 0;
}

/* ---- For readers. All of it is lock-free. ---- */

/* Returns NULL until the first change, and for a NULL registry. */
static inline struct sci_registry *sci_registry_state(sc_registry *registry)
{
    return registry ? SCI_REGISTRY_LOAD(*SCI_ATOMIC(registry->state)) : NULL;
}

/* Returns NULL past the last slot, or if `state` is NULL. */
static inline struct sci_thread_record *sci_registry_record(struct sci_registry *state, size_t slot)
{
    if (!state || slot >= SCI_REGISTRY_LOAD(state->slot_count))
        return NULL;
    char *chunk = SCI_REGISTRY_LOAD(state->tables)->chunks[slot / SCI_RECORDS_PER_CHUNK];
    return (void *)(chunk + slot % SCI_RECORDS_PER_CHUNK * state->record_bytes);
}

static inline void *sci_registry_payload(struct sci_registry *state,
                                         struct sci_thread_record *record)
{
    return state->settings.payload_bytes ? record + 1 : NULL;
}

/* Unrolled, since copying is nearly all that a query does. */
SCI_INLINE void sci_load_words(void *out, const _Atomic uint64_t *words, size_t size_bytes)
{
#pragma GCC unroll 32
    for (size_t i = 0; i < size_bytes / sizeof *words; i++) {
        uint64_t word = SCI_REGISTRY_LOAD(words[i]);
        sci_copy((char *)out + i * sizeof word, &word, sizeof word);
    }
}

/* Copies the words of an entry. Those past the end of the name mean nothing, and are skipped. */
SCI_INLINE void sci_load_entry(const _Atomic uint64_t *words, sc_thread_info *info,
                               sci_thread_serial *owner)
{
    *owner = SCI_REGISTRY_LOAD(words[SCI_ENTRY_WORD(owner)]);
    sci_load_words(info, &words[SCI_ENTRY_WORD(info)], offsetof(sc_thread_info, name));
    sci_fill(info->name, 0, sizeof info->name);
    words += SCI_ENTRY_WORD(info.name);
    for (char *part = info->name; part < info->name + sizeof info->name; part += sizeof *words) {
        sci_load_words(part, words++, sizeof *words);
        if (!part[sizeof *words - 1])
            break;
    }
}

sci_thread_serial sci_registry_read_during_commit(struct sci_registry *state,
                                                  const struct sci_thread_record *record,
                                                  sc_thread_info *info);

/* Copies a record's entry: writes its info, and returns its owner. */
SCI_INLINE sci_thread_serial sci_registry_read(struct sci_registry *state,
                                               const struct sci_thread_record *record,
                                               sc_thread_info *info)
{
    sci_thread_serial owner;
    uint32_t version = SCI_REGISTRY_LOAD(record->version);
    sci_load_entry(record->words, info, &owner);
    if (version & 1 || SCI_REGISTRY_LOAD(record->version) != version)
        return sci_registry_read_during_commit(state, record, info);
    return owner;
}

sc_thread_counts sci_registry_read_counts(struct sci_registry *state);

/* Returns the record with a key and copies its entry, or returns NULL. `state` may be NULL. */
struct sci_thread_record *sci_registry_look_up(struct sci_registry *state, enum sci_thread_key key,
                                               uint64_t value, struct sci_thread_entry *entry);

/* ---- For the writer ---- */

sc_status sci_registry_map(const sc_registry *settings, struct sci_registry **mapped);
void sci_registry_unmap(struct sci_registry *state);

/* Finds a vacant record for a new thread, zeroes its payload, and gives `info` its id and index. */
sc_status sci_registry_take_record(struct sci_registry *state, struct sci_thread_record **taken,
                                   sc_thread_info *info);
/* Replaces a record's entry, and keeps the counts, the lists and the key tables in step. */
void sci_registry_commit(struct sci_registry *state, struct sci_thread_record *record,
                         const struct sci_thread_entry *entry);
/* Makes all whole again, after a writer that stopped for good at any instruction. */
void sci_registry_repair(struct sci_registry *state);
/* From now on, new threads get new slots. */
void sci_registry_forget_vacant_records(struct sci_registry *state);

bool sci_record_is_callers(const struct sci_thread_record *record);
/* Costs a system call if another thread owns the record. */
bool sci_record_owner_is_gone(const struct sci_thread_record *record);

void sci_registry_add_key(struct sci_thread_tables *tables, enum sci_thread_key key, uint64_t value,
                          uint32_t slot);
void sci_registry_remove_key(struct sci_registry *state, enum sci_thread_key key, uint64_t value,
                             uint32_t slot);
/* Enters every record into the empty cells of `tables`. */
void sci_registry_add_all_keys(struct sci_registry *state, struct sci_thread_tables *tables);

#endif
