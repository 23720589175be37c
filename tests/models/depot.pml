/* The stack depot's publishing and growth (src/stackdepot), with store buffers.
 *
 * Two threads put any of three stacks, two of which share a hash, while a third reads by id. The
 * first put installs a chunk, the second new stack doubles the buckets, and a repeated put makes a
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
 *     -DBUG_WEAK_LINK         a record is linked with no release
 *     -DBUG_WEAK_CHUNK        a chunk is installed with no release
 *     -DBUG_WEAK_COPY         a hot copy is installed with no release
 *     -DBUG_SKIP_COMPARE      an equal hash is taken for an equal stack
 *     -DBUG_BLIND_LINK        a record is linked by a store, not a compare-exchange
 *     -DBUG_LATE_START        a walk starts at a hint with the same hash
 *     -DBUG_EARLY_MASK        the buckets double before their level is installed
 *     -DBUG_FINDER_NO_ISSUE   only a record's own thread issues its id */

#define STACKS 3
#define RECORDS 3
/* Stacks 1 and 2 collide. Hash 2 has a bucket of its own once the buckets double. */
#define hash_of(stack) ((stack == 3) -> 1 : 2)
#define bucket_of(hash) ((mask && hash == 2) -> 1 : 0)

/* Shared memory, which starts zeroed. Records are numbered from 1, and NEXT(0) is the head. */
#define NEXT(record) (record)
#define FRAMES(record) (RECORDS + record)
#define HASH(record) (2 * RECORDS + record)
#define ISSUED(record) (3 * RECORDS + record)
#define HINT(bucket) (4 * RECORDS + 1 + bucket)
#define CHUNK_HEADER(owner) (4 * RECORDS + 2 + owner)
#define COPY_FRAMES(owner) (4 * RECORDS + 4 + owner)
#define COPY_ID(owner) (4 * RECORDS + 6 + owner)
#define CHUNK (4 * RECORDS + 9)
#define LEVEL (4 * RECORDS + 10)
#define MASK (4 * RECORDS + 11)
#define COPY (4 * RECORDS + 12)
#define CELLS (4 * RECORDS + 13)

byte memory[CELLS];
byte record_count, stack_count;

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

inline use_bucket(number) {
    assert(number == 0 || memory[LEVEL])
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

/* store.c: sci_depot_grow_hints */
inline grow_hints() {
#ifdef BUG_EARLY_MASK
    exchange(MASK, 0, 1);
#endif
    atomic { release(); exchange(LEVEL, 0, me) }
    atomic { release(); exchange(MASK, 0, 1) }
}

/* list.c: issue_id */
inline issue_id(record) {
    atomic { release(); exchange(ISSUED(record), 0, 1) }
    if
    :: won ->
        atomic { stack_count++; seen = stack_count }
        if
        :: seen >= 2 -> grow_hints()
        :: else
        fi
    :: else
    fi
}

/* list.c: point_hint_at */
inline point_hint_at(record, its_hash) {
    atomic {
        if
        :: bucket_of(its_hash) + 1 != passed_bucket ->
            passed_bucket = bucket_of(its_hash) + 1;
            use_bucket(passed_bucket - 1);
            release();
            store(HINT(passed_bucket - 1), record)
        :: else
        fi
    }
}

/* list.c: start_walk */
inline start_walk() {
    atomic { load(mask, MASK); bucket = bucket_of(hash) }
    do
    :: atomic {
            use_bucket(bucket);
            load(link, HINT(bucket));
            if
            :: link -> load_published(seen, HASH(link))
            :: else
            fi
        }
        if
#ifdef BUG_LATE_START
        :: link && seen <= hash -> passed_bucket = bucket_of(seen) + 1; break
        :: !link || seen > hash ->
#else
        :: link && seen < hash -> passed_bucket = bucket_of(seen) + 1; break
        :: !link || seen >= hash ->
#endif
            link = 0;
            if
            :: bucket == 0 -> break
            :: else -> bucket--
            fi
        fi
    od
}

/* list.c: walk_to_stack */
inline walk_to_stack() {
    do
    :: atomic {
            load(next, NEXT(link));
            if
            :: next -> load_published(seen, HASH(next))
            :: else
            fi
        }
        if
        :: !next || seen > hash -> break
        :: else
        fi;
        point_hint_at(next, seen);
#ifdef BUG_SKIP_COMPARE
        seen = (seen == hash -> stack : 0);
#else
        load_published(seen, FRAMES(next));
#endif
        if
        :: seen == stack -> id = next; break
        :: else -> link = next
        fi
    od
}

/* nodes.c: sci_depot_write_record */
inline write_record() {
    ensure_chunk();
    atomic {
        record_count++;
        fresh = record_count;
        store(FRAMES(fresh), stack);
        store(HASH(fresh), hash)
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

/* list.c: sci_depot_find_or_add */
inline find_or_add() {
    start_walk();
    do
    :: walk_to_stack();
        if
        :: id ->
#ifndef BUG_FINDER_NO_ISSUE
            issue_id(id);
#endif
            if
            :: !has_copied -> write_copy()
            :: else
            fi;
            break
        :: !id && !fresh -> write_record()
        :: else
        fi;
        atomic {
            store(NEXT(fresh), next);
#ifndef BUG_WEAK_LINK
            release();
#endif
#ifdef BUG_BLIND_LINK
            next = memory[NEXT(link)];
#endif
            exchange(NEXT(link), next, fresh)
        }
        if
        :: won ->
            point_hint_at(fresh, hash);
            issue_id(fresh);
            id = fresh;
            break
        :: else
        fi
    od
}

proctype putter(byte me; byte put_count) {
    byte stack, hash, id, fresh, link, next, bucket, passed_bucket, chunk, seen;
    bool mask, won, has_copied;
    do
    :: atomic {
            put_count > 0;
            put_count--;
            select(stack : 1 .. STACKS);
            hash = hash_of(stack)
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
            stack = 0; hash = 0; id = 0; fresh = 0; link = 0; next = 0;
            bucket = 0; passed_bucket = 0; seen = 0; mask = false; won = false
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
