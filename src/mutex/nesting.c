/* Learns how the report gate, freezes, running initializers and the fork hooks nest, with each
 * other and with users' mutexes.
 *
 * A nesting says that some thread waited for an inner lock while it held an outer one. Here a mutex
 * stands for its whole type. One nesting leads on to another if its inner lock is the other's outer
 * one, or is a type under which the table allows that one. Threads can deadlock if nestings lead
 * round in a cycle, so the nesting that would close one is a violation. For instance:
 *
 *     printing under `heap`            heap -> gate
 *     taking `slot` inside a report    gate -> slot, and the table allows heap under slot
 *
 * A nesting holds ids and copies, never a pointer to a lock, a table or a type's name, since those
 * may be freed. Nothing tells when a table is, so once there is no room the oldest nestings go. */
#include "mutex/nesting.h"

#include "base/bytes.h"
#include "base/utf8.h"
#include "mutex/enrol.h"
#include "mutex/order.h"
#include "mutex/table.h"
#include "mutex/violation.h"
#include "output/gate.h"
#include "process/fork.h"

enum { MAX_NESTINGS = 512, LONGEST_CYCLE_SHOWN = 6, KEPT_NAME_BYTES = 40 };

/* One of the library's locks, or a type of one table. */
struct lock_node {
    uint32_t id; /* The lock's or the table's. */
    uint8_t type;
    bool is_mutex, is_gate;
    const char *name; /* NULL for a type, once its nesting is kept. */
};

struct nesting {
    struct lock_node outer, inner;
    uint64_t inner_leads_to; /* The types of the same table that are, or may be under, `inner`. */
    uintptr_t place;         /* Where the mutex, if one of the two is a mutex, was taken. */
};

/* The name of the mutex's type in a nesting that is kept. */
struct kept_name {
    char text[KEPT_NAME_BYTES];
};

/* What a chain of nestings passes through. A cycle through the gate and no mutex is harmless,
 * since the thread that wants the gate goes on without it. */
enum chain_kind { CHAIN_NONE, CHAIN_HAS_GATE_ONLY, CHAIN_HAS_NEITHER, CHAIN_HAS_MUTEX };

static struct {
    struct sci_lock lock;
    uint32_t count;
    uint32_t next_to_replace;
    struct nesting all[MAX_NESTINGS];
    struct kept_name names[MAX_NESTINGS];
    /* For the search: the most dangerous chain that reaches each, and the nesting before it. */
    uint8_t reached_by[MAX_NESTINGS];
    uint16_t previous[MAX_NESTINGS];
} nestings;

/* For a violation: the nestings that lead from the new one's inner lock back to its outer one. */
struct lock_cycle {
    size_t count;
    sc_lock_nesting steps[LONGEST_CYCLE_SHOWN];
    struct kept_name names[LONGEST_CYCLE_SHOWN];
};

static struct lock_node node_of_mutex(const struct sci_held_lock *mutex)
{
    return (struct lock_node){.id = sci_lock_id(SCI_ATOMIC(mutex->table->id)),
                              .type = (uint8_t)mutex->type,
                              .is_mutex = true,
                              .name = sci_lock_type_name(mutex->table, mutex->type)};
}

static struct lock_node node_of_lock(struct sci_lock_record lock)
{
    static const char *const names[] = {[SCI_RANK_GATE] = "the report gate",
                                        [SCI_RANK_ONCE] = "a running sc_once",
                                        [SCI_RANK_FREEZE] = "a registry's freeze",
                                        [SCI_RANK_WORLD] = "a stop of the world",
                                        [SCI_RANK_FORK] = "a fork"};
    SCI_ASSERT(lock.rank < SCI_COUNT(names));
    return (struct lock_node){
        .id = lock.id, .is_gate = lock.rank == SCI_RANK_GATE, .name = names[lock.rank]};
}

static bool is_same_node(const struct lock_node *a, const struct lock_node *b)
{
    return a->id == b->id && a->type == b->type;
}

static bool nesting_leads_to(const struct nesting *first, const struct nesting *second)
{
    return first->inner.id == second->outer.id && first->inner_leads_to >> second->outer.type & 1;
}

static enum chain_kind extend_chain(enum chain_kind kind, struct lock_node node)
{
    if (node.is_mutex)
        return CHAIN_HAS_MUTEX;
    return node.is_gate && kind == CHAIN_HAS_NEITHER ? CHAIN_HAS_GATE_ONLY : kind;
}

/* Marks the nestings that `from` leads to. Returns true if that changed a mark. */
static bool follow_nesting(uint32_t from, enum chain_kind kind)
{
    bool has_changed = false;
    for (uint32_t to = 0; to <= nestings.count; to++) {
        enum chain_kind extended = extend_chain(kind, nestings.all[to].inner);
        if (extended > nestings.reached_by[to] &&
            nesting_leads_to(&nestings.all[from], &nestings.all[to])) {
            nestings.reached_by[to] = (uint8_t)extended;
            nestings.previous[to] = (uint16_t)from;
            has_changed = true;
        }
    }
    return has_changed;
}

/* The new nesting lies just past the others. Returns true if a chain from it comes back to it. */
static bool closes_cycle(void)
{
    uint32_t added = nestings.count;
    sci_fill(nestings.reached_by, CHAIN_NONE, added + 1);
    for (bool has_changed = follow_nesting(added, CHAIN_HAS_NEITHER); has_changed;) {
        has_changed = false;
        for (uint32_t from = 0; from < added; from++)
            if (nestings.reached_by[from])
                has_changed |= follow_nesting(from, nestings.reached_by[from]);
    }
    return nestings.reached_by[added] > CHAIN_HAS_GATE_ONLY;
}

/* Lists the cycle that closes_cycle found, from its end backwards. */
static void describe_cycle(struct lock_cycle *cycle)
{
    for (uint32_t at = nestings.previous[nestings.count];
         at != nestings.count && cycle->count < LONGEST_CYCLE_SHOWN; at = nestings.previous[at]) {
        const struct nesting *step = &nestings.all[at];
        struct kept_name *type = &cycle->names[cycle->count];
        *type = nestings.names[at];
        cycle->steps[cycle->count++] =
            (sc_lock_nesting){.outer = step->outer.is_mutex ? type->text : step->outer.name,
                              .inner = step->inner.is_mutex ? type->text : step->inner.name,
                              .place = step->place};
    }
}

static enum sci_lock_result lock_nestings(void)
{
    enum sci_lock_result taken = sci_lock_acquire(&nestings.lock, SCI_RANK_NESTINGS);
    /* A removal may be half done. What is forgotten is learned again. */
    if (taken == SCI_LOCK_ORPHANED)
        nestings.count = 0;
    return taken;
}

/* Keeps the new nesting, which lies just past the others. */
static void keep_nesting(void)
{
    uint32_t index = nestings.count;
    if (nestings.count < MAX_NESTINGS - 1) {
        nestings.count++;
    } else {
        index = nestings.next_to_replace++ % nestings.count;
        nestings.all[index] = nestings.all[nestings.count];
        sci_unchecked_locks++;
    }
    struct nesting *kept = &nestings.all[index];
    struct lock_node *mutex = kept->outer.is_mutex ? &kept->outer : &kept->inner;
    if (mutex->is_mutex) {
        sci_utf8_abridge(nestings.names[index].text, KEPT_NAME_BYTES, mutex->name);
        mutex->name = NULL;
    }
}

/* Fills in `cycle` instead, if the nesting would close one. */
static void add_nesting(const struct nesting *added, struct lock_cycle *cycle)
{
    for (const struct nesting *known = nestings.all; known < nestings.all + nestings.count; known++)
        if (is_same_node(&known->outer, &added->outer) &&
            is_same_node(&known->inner, &added->inner))
            return;
    nestings.all[nestings.count] = *added;
    if (closes_cycle())
        describe_cycle(cycle);
    else
        keep_nesting();
}

/* `wanted` and `held` are the records of the inner and the outer lock, or NULL for the library's.
 */
static void check_nesting(const struct nesting *nesting, const struct sci_held_lock *wanted,
                          const struct sci_held_lock *held)
{
    struct lock_cycle cycle;
    cycle.count = 0;
    enum sci_lock_result taken = lock_nestings();
    if (sci_lock_was_acquired(taken))
        add_nesting(nesting, &cycle);
    sci_lock_release(&nestings.lock, taken);
    /* A crash can come under any lock, and its report matters more. */
    if (cycle.count == 0 || sci_may_be_crashing(sci_thread_self()))
        return;
    sc_lock_violation violation = sci_describe_violation(SC_VIOLATION_CYCLE, wanted, held);
    violation.wanted.name = nesting->inner.name;
    violation.conflict.name = nesting->outer.name;
    violation.earlier = cycle.steps;
    violation.earlier_count = cycle.count;
    sci_raise_violation(&violation);
}

/* Checks an inner lock under each of the library's locks that the thread holds. */
static void check_under_library_locks(struct sci_thread *self, struct nesting *nesting,
                                      const struct sci_held_lock *wanted)
{
    for (uint32_t index = 0; index < self->locks.count; index++) {
        struct sci_lock_record held = self->locks.records[index];
        /* A host's handler may do anything in the child, where no other thread wants to fork. */
        if (!held.lock || !held.id || (held.rank == SCI_RANK_FORK && sci_fork_is_in_child()))
            continue;
        nesting->outer = node_of_lock(held);
        check_nesting(nesting, wanted, NULL);
    }
}

void sci_check_mutex_nesting(struct sci_thread *self, const struct sci_held_lock *wanted)
{
    if (self->locks.count == 0 || sci_is_crashing(self))
        return;
    uint64_t leads_to = ~sci_forbidden_under(wanted->table, wanted->type) | SC_BIT(wanted->type);
    struct nesting nesting = {
        .inner = node_of_mutex(wanted), .inner_leads_to = leads_to, .place = wanted->place};
    check_under_library_locks(self, &nesting, wanted);
}

static void check_under_mutex(struct nesting *nesting, const struct sci_held_lock *held)
{
    nesting->outer = node_of_mutex(held);
    nesting->place = held->place;
    check_nesting(nesting, NULL, held);
}

void sci_check_lock_nesting(struct sci_thread *self, struct sci_lock_record wanted)
{
    if (sci_is_crashing(self))
        return;
    /* The library's locks all count as type 0. */
    struct nesting nesting = {.inner = node_of_lock(wanted), .inner_leads_to = SC_BIT(0)};
    check_under_library_locks(self, &nesting, NULL);
    for (const struct sci_held_lock *held = NULL; (held = sci_next_held(self, held));)
        if (!(held->mode & SCI_HELD_BY_FORK_HOOK))
            check_under_mutex(&nesting, held);
    /* The fork hook has just taken the enrolled mutexes, and keeps no records of them. */
    if (wanted.rank == SCI_RANK_FORK)
        for (const struct sci_held_lock *held = NULL; (held = sci_next_enrolled(held));)
            check_under_mutex(&nesting, held);
}

void sci_forget_nestings(uint32_t id)
{
    enum sci_lock_result taken = lock_nestings();
    for (uint32_t index = sci_lock_was_acquired(taken) ? nestings.count : 0; index-- > 0;) {
        if (nestings.all[index].outer.id == id || nestings.all[index].inner.id == id) {
            nestings.all[index] = nestings.all[--nestings.count];
            nestings.names[index] = nestings.names[nestings.count];
        }
    }
    sci_lock_release(&nestings.lock, taken);
}
