/* The stack depot's publishing and growth (src/stackdepot), with store buffers.
 *
 * Two threads put any of three stacks, while a third reads by id. A stack is two edges, a frame and
 * an ending. Two stacks share their frame, and the edges from the root share a tag. The first record
 * installs a chunk, and the second overflows the first bucket. It checks that each stack has one id,
 * that an id gives its own stack, that nobody reads unpublished data, and that no thread waits.
 *
 * A store waits in its thread's buffer, and may reach memory at any later time and in any order.
 * A release first empties the buffer. Loads are not reordered, so acquires are taken on trust.
 *
 * In an empty folder, this must print "errors: 0":
 *     spin -a depot.pml && cc -w -DSAFETY pan.c -o pan && ./pan -w22
 * With any one of these after `spin`, it must print "errors: 1":
 *     -DBUG_WEAK_SLOT         a slot is filled with no release
 *     -DBUG_WEAK_CHUNK        a chunk is installed with no release
 *     -DBUG_SKIP_COMPARE      an equal tag is taken for an equal edge
 *     -DBUG_SKIP_CLAIMED      a slot that another thread claimed is passed over
 *     -DBUG_BLIND_SLOT        a slot is filled by a store, not a compare-exchange
 *     -DBUG_BLIND_OVERFLOW    an overflow is installed by a store, not a compare-exchange
 *     -DBUG_LOSER_STOPS       a put that loses its frame's slot takes the winner's ending too
 *     -DBUG_FINDER_NO_ISSUE   only a record's own thread issues its id */

#define STACKS 3
#define frame_of(stack) ((stack == 3) -> 2 : 1)
#define ending_of(stack) ((stack == 2) -> 2 : 1)

/* Records are numbered from 1. A record's number names both its frame's node and its ending. One
 * below the root has a frame and an ending, and any other has only an ending. */
#define RECORDS 5
#define ROOT (RECORDS + 1)
#define tag_of(node) ((node == ROOT) -> 1 : 2)

/* Shared memory, which starts zeroed. Slot 0 is the first bucket, and each putter may make an
 * overflow of two more slots. */
#define LINK(record) (record - 1)
#define FRAME(record) (RECORDS + record - 1)
#define ENDING(record) (2 * RECORDS + record - 1)
#define ISSUED(record) (3 * RECORDS + record - 1)
#define SLOT(slot) (4 * RECORDS + slot)
#define TAG(slot) (4 * RECORDS + 5 + slot)
#define first_slot_of(owner) (2 * owner - 1)
#define CHUNK_HEADER(owner) (4 * RECORDS + 9 + owner)
#define CHUNK (4 * RECORDS + 12)
#define OVERFLOW (4 * RECORDS + 13)
#define CELLS (4 * RECORDS + 14)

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

/* store.c: add_depot_chunk */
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
        load(other, CHUNK);
        load_published(seen, CHUNK_HEADER(other));
        other = 0
    }
}

/* index.c: write_stack_record. Each record has a tail of its own here. */
inline write_record() {
    ensure_chunk();
    atomic {
        record_count++;
        fresh = record_count;
        store(LINK(fresh), node);
        if
        :: node == ROOT -> store(FRAME(fresh), frame_of(stack))
        :: else
        fi;
        store(ENDING(fresh), ending_of(stack))
    }
}

/* index.h: sci_tail_if_next_edge. Sets `child` if the record `other` is that edge. */
inline compare_edge() {
    atomic {
#ifdef BUG_SKIP_COMPARE
        child = other
#else
        load_published(seen, LINK(other));
        if
        :: seen == node && node == ROOT ->
            load_published(seen, FRAME(other));
            child = (seen == frame_of(stack) -> other : 0)
        :: seen == node && node != ROOT ->
            load_published(seen, ENDING(other));
            child = (seen == ending_of(stack) -> other : 0)
        :: else
        fi
#endif
    }
}

/* index.h: sci_depot_find_edge. One step will do: where it misses an edge, index_record meets it. */
inline find_edge() {
    atomic {
        slot = 0;
        do
        :: load(seen, TAG(slot));
            load(other, SLOT(slot));
            if
            :: seen == tag_of(node) && other -> compare_edge()
            :: else
            fi;
            load(seen, OVERFLOW);
            if
            :: !child && slot == 0 && seen -> slot = first_slot_of(seen)
            :: !child && slot % 2 == 1 -> slot++
            :: else -> break
            fi
        od;
        slot = 0; other = 0; seen = 0
    }
}

/* index.c: add_overflow, and sci_follow_overflow */
inline enter_overflow() {
    load(seen, OVERFLOW);
    if
    :: !seen ->
        atomic {
#ifdef BUG_BLIND_OVERFLOW
            memory[OVERFLOW] = 0;
#endif
            release();
            exchange(OVERFLOW, 0, me)
        }
    :: else
    fi;
    atomic { load(seen, OVERFLOW); slot = first_slot_of(seen) }
}

/* index.c: claim_slot, and the exchange in index_record */
inline try_slot() {
    atomic { exchange(TAG(slot), 0, tag_of(node)); seen = memory[TAG(slot)] }
    if
#ifdef BUG_SKIP_CLAIMED
    :: won ->
#else
    :: seen == tag_of(node) ->
#endif
        atomic {
#ifndef BUG_WEAK_SLOT
            release();
#endif
#ifdef BUG_BLIND_SLOT
            memory[SLOT(slot)] = 0;
#endif
            exchange(SLOT(slot), 0, fresh);
            other = memory[SLOT(slot)]
        }
        if
        :: won -> child = fresh
        :: else -> compare_edge()
        fi
    :: else
    fi
}

/* index.c: sci_depot_add_edge */
inline find_or_add_edge() {
    find_edge();
    if
    :: !child ->
        write_record();
        do
        :: try_slot();
            if
            :: child -> break
            :: !child && slot == 0 -> enter_overflow()
            :: !child && slot > 0 -> assert(slot % 2 == 1); slot++
            fi
        od
    :: else
    fi;
    atomic { node = child; child = 0; slot = 0; other = 0; seen = 0; won = false }
}

/* read.c: sets `seen` to the stack that has an issued id. */
inline read_stack(id) {
    load_published(other, LINK(id));
    other = (other == ROOT -> id : other);
    load_published(seen, FRAME(other));
    load_published(other, ENDING(id));
    seen = (seen == 2 -> 3 : other)
}

/* put.c: put_below */
proctype putter(byte me; byte put_count) {
    byte stack, node, child, fresh, slot, other, seen;
    bool won;
    do
    :: atomic {
            put_count > 0;
            put_count--;
            select(stack : 1 .. STACKS);
            node = ROOT
        }
        find_or_add_edge();
        load_published(seen, ENDING(node));
        if
#ifdef BUG_LOSER_STOPS
        :: seen != ending_of(stack) && !fresh -> find_or_add_edge()
#else
        :: seen != ending_of(stack) -> find_or_add_edge()
#endif
        :: else
        fi;
        if
#ifdef BUG_FINDER_NO_ISSUE
        :: node != fresh
#endif
        :: else -> atomic { release(); exchange(ISSUED(node), 0, 1) }
        fi;
        atomic {
            read_stack(node);
            assert(memory[ISSUED(node)] && seen == stack);
            assert(id_of[stack] == 0 || id_of[stack] == node);
            id_of[stack] = node;
            stack = 0; node = 0; fresh = 0; other = 0; seen = 0; won = false
        }
    :: else -> break
    od
}

/* store.h: sci_depot_has_issued, for any id at any moment. */
proctype reader() {
    byte me = 0, id, other, seen;
    atomic {
        select(id : 1 .. RECORDS);
        load(seen, ISSUED(id));
        if
        :: seen ->
            read_stack(id);
            assert(id_of[seen] == 0 || id_of[seen] == id)
        :: else
        fi;
        id = 0; other = 0; seen = 0
    }
}

init {
    atomic {
        run putter(1, 2);
        run putter(2, 1);
        run reader()
    }
}
