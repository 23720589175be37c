/* The stack depot's publishing and growth (src/stackdepot), with store buffers.
 *
 * Two threads put any of three stacks, two of which share a tag, while a third reads by id. The
 * first put installs a chunk, the second new stack adds an index level, and a repeated put makes a
 * hot copy. It checks that each stack has one id, that an id gives its own stack, that nobody
 * reads unpublished data, and that no thread waits.
 *
 * A store waits in its thread's buffer, and may reach memory at any later time and in any order.
 * A release first empties the buffer. Loads are not reordered, so acquires are taken on trust.
 * A record's frames stand for its blocks, words and marks too.
 *
 * In an empty folder, this must print "errors: 0":
 *     spin -a depot.pml && cc -w -DSAFETY pan.c -o pan && ./pan -w22
 * With any one of these after `spin`, it must print "errors: 1":
 *     -DBUG_WEAK_SLOT         a slot is filled with no release
 *     -DBUG_WEAK_CHUNK        a chunk is installed with no release
 *     -DBUG_WEAK_COPY         a hot copy is installed with no release
 *     -DBUG_SKIP_COMPARE      an equal tag is taken for an equal stack
 *     -DBUG_SKIP_UNTAGGED     a full slot with no tag yet is taken for another stack's
 *     -DBUG_BLIND_SLOT        a slot is filled by a store, not a compare-exchange
 *     -DBUG_BLIND_LEVEL       a level is installed by a store, not a compare-exchange
 *     -DBUG_FINDER_NO_ISSUE   only a record's own thread issues its id */

#define STACKS 3
#define RECORDS 3
#define tag_of(stack) ((stack == 3) -> 1 : 2)

/* Shared memory, which starts zeroed. Records are numbered from 1. Slot 0 is the root level, and
 * each putter may map a level of two more. */
#define FRAMES(record) (record - 1)
#define ISSUED(record) (RECORDS + record - 1)
#define SLOT(slot) (2 * RECORDS + slot)
#define TAG(slot) (2 * RECORDS + 5 + slot)
#define first_slot_of(owner) (2 * owner - 1)
#define CHUNK_HEADER(owner) (2 * RECORDS + 9 + owner)
#define COPY_FRAMES(owner) (2 * RECORDS + 11 + owner)
#define COPY_ID(owner) (2 * RECORDS + 13 + owner)
#define CHUNK (2 * RECORDS + 16)
#define LEVEL (2 * RECORDS + 17)
#define COPY (2 * RECORDS + 18)
#define CELLS (2 * RECORDS + 19)

byte memory[CELLS];
byte record_count;

/* Each putter's buffered value for a cell, plus one. Putters have `me` 1 and 2. */
byte buffers[2 * CELLS];
#define buffered(thread, cell) buffers[(thread - 1) * CELLS + (cell)]
hidden byte each;

/* Not part of the depot: the id that a put has returned for each stack. */
byte id_of[STACKS + 1];

inline drain(thread, cell) {
    memory[cell] = buffered(thread, cell) - 1;
    buffered(thread, cell) = 0
}

/* When another thread's store arrives matters only to an access of that cell. */
inline maybe_drain(cell) {
    do
    :: me != 1 && buffered(1, cell) -> drain(1, cell)
    :: me != 2 && buffered(2, cell) -> drain(2, cell)
    :: break
    od
}

inline release() {
    skip; /* Spin allows no jump to the start of a d_step. */
    d_step {
        for (each : 0 .. CELLS - 1) {
            if
            :: buffered(me, each) -> drain(me, each)
            :: else
            fi
        }
        skip
    }
}

inline load(into, cell) {
    atomic {
        maybe_drain(cell);
        into = (me && buffered(me, cell) -> buffered(me, cell) - 1 : memory[cell])
    }
}

inline store(cell, value) {
    buffered(me, cell) = value + 1
}

inline exchange(cell, expected, value) {
    atomic {
        maybe_drain(cell);
        if
        :: buffered(me, cell) -> drain(me, cell)
        :: else
        fi;
        won = (memory[cell] == expected);
        memory[cell] = (won -> value : memory[cell])
    }
}

/* For data that never changes once it is published: 0 would mean that it was read too early. */
inline load_published(into, cell) {
    atomic {
        load(into, cell);
        assert(into != 0)
    }
}

/* store.c: sci_depot_add_chunk */
inline ensure_chunk() {
    load(seen, CHUNK);
    if
    :: !seen ->
        atomic {
            store(CHUNK_HEADER(me), 1);
#ifndef BUG_WEAK_CHUNK
            release();
#endif
            exchange(CHUNK, 0, me)
        }
    :: else
    fi;
    atomic {
        load(chunk, CHUNK);
        load_published(seen, CHUNK_HEADER(chunk));
        chunk = 0
    }
}

/* store.c: sci_depot_add_level */
inline enter_level() {
    load(seen, LEVEL);
    if
    :: !seen ->
        atomic {
#ifdef BUG_BLIND_LEVEL
            memory[LEVEL] = 0;
#endif
            release();
            exchange(LEVEL, 0, me)
        }
    :: else
    fi;
    atomic { load(seen, LEVEL); slot = first_slot_of(seen) }
}

/* index.c: issue_id */
inline issue_id(record) {
    atomic { release(); exchange(ISSUED(record), 0, 1) }
}

/* nodes.c: sci_depot_write_record */
inline write_record() {
    ensure_chunk();
    atomic {
        record_count++;
        fresh = record_count;
        store(FRAMES(fresh), stack)
    }
}

/* nodes.c: sci_depot_write_copy. A thread makes at most one here. */
inline write_copy() {
    atomic {
        has_copied = true;
        store(COPY_FRAMES(me), stack);
        store(COPY_ID(me), id);
#ifndef BUG_WEAK_COPY
        release();
#endif
        exchange(COPY, 0, me)
    }
}

/* put.c: put_with_vectors */
inline look_at_copy() {
    atomic {
        load(link, COPY);
        if
        :: link ->
            load_published(seen, COPY_FRAMES(link));
            if
            :: seen == stack -> load_published(id, COPY_ID(link))
            :: else
            fi
        :: else
        fi
    }
}

/* index.c: fill_slot */
inline fill_slot() {
    load(link, SLOT(slot));
    if
    :: !link ->
        if
        :: !fresh -> write_record()
        :: else
        fi;
        atomic {
#ifndef BUG_WEAK_SLOT
            release();
#endif
#ifdef BUG_BLIND_SLOT
            link = memory[SLOT(slot)];
#endif
            exchange(SLOT(slot), link, fresh);
            link = memory[SLOT(slot)]
        }
        if
        :: won -> store(TAG(slot), tag_of(stack))
        :: won /* A racing store to the same row has wiped the tag. */
        :: else
        fi
#ifdef BUG_SKIP_UNTAGGED
    :: link && !tag -> link = 0
    :: link && tag
#else
    :: else
#endif
    fi
}

/* index.c: search_slot_row, for one slot */
inline search_slot() {
    load(tag, TAG(slot));
    if
    :: tag && tag != tag_of(stack) -> link = 0
    :: else -> fill_slot()
    fi;
    if
#ifdef BUG_SKIP_COMPARE
    :: link && tag -> seen = stack
    :: link && !tag -> load_published(seen, FRAMES(link))
#else
    :: link -> load_published(seen, FRAMES(link))
#endif
    :: else -> seen = 0
    fi;
    id = (seen == stack -> link : 0)
}

/* index.c: sci_depot_find_or_add */
inline find_or_add() {
    do
    :: search_slot();
        if
        :: id -> break
        :: !id && slot == 0 -> enter_level()
        :: !id && slot > 0 -> assert(slot % 2 == 1); slot++
        fi
    od;
#ifdef BUG_FINDER_NO_ISSUE
    if
    :: id == fresh -> issue_id(id)
    :: else
    fi;
#else
    issue_id(id);
#endif
    if
    :: id != fresh && !has_copied -> write_copy()
    :: else
    fi
}

proctype putter(byte me; byte put_count) {
    byte stack, id, fresh, slot, tag, link, chunk, seen;
    bool won, has_copied;
    do
    :: atomic {
            put_count > 0;
            put_count--;
            select(stack : 1 .. STACKS)
        }
        look_at_copy();
        if
        :: !id -> find_or_add()
        :: else
        fi;
        atomic {
            assert(memory[ISSUED(id)] && memory[FRAMES(id)] == stack);
            assert(id_of[stack] == 0 || id_of[stack] == id);
            id_of[stack] = id;
            stack = 0; id = 0; fresh = 0; slot = 0; tag = 0; link = 0; seen = 0; won = false
        }
    :: else -> break
    od
}

/* read.c: find_issued_stack, for any id at any moment. */
proctype reader() {
    byte me = 0, id, seen;
    atomic {
        select(id : 1 .. RECORDS);
        load(seen, ISSUED(id));
        if
        :: seen ->
            load_published(seen, FRAMES(id));
            assert(id_of[seen] == 0 || id_of[seen] == id)
        :: else
        fi;
        id = 0;
        seen = 0
    }
}

init {
    atomic {
        run putter(1, 2);
        run putter(2, 1);
        run reader()
    }
}
