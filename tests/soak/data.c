/* Steps that keep shared data: stacks, accounts under checked mutexes, and a runtime's records. */
#include "soak.h"

#include <sched.h>
#include <string.h>

/* Stacks come from a family of 20,000 that share outer frames, so workers race for the same ones.
 */
void store_stacks(struct worker *worker)
{
    enum { MAX_DEPTH = 40 };
    for (unsigned count = 0; count < 20; count++) {
        uint32_t number = 1 + random_below(&worker->seed, 20000);
        size_t depth = 1 + number % MAX_DEPTH;
        uintptr_t pcs[MAX_DEPTH], stored[MAX_DEPTH];
        for (size_t i = 0; i < depth; i++)
            pcs[i] = 0x1000 + (number >> i / 2) * 16;
        sc_stack_id id = sc_depot_put(&stacks, pcs, depth);
        require(sc_depot_get(&stacks, id, stored, MAX_DEPTH) == depth);
        require(memcmp(pcs, stored, depth * sizeof *pcs) == 0);
        require(sc_depot_put(&stacks, pcs, depth) == id);
    }
}

enum { ROUND, ACCOUNT, ACCOUNT_COUNT = 3 };
static const sc_lock_type types[] = {
    [ROUND] = {.name = "round", .may_lock = SC_BIT(ACCOUNT)},
    [ACCOUNT] = {.name = "account", .flags = SC_LOCK_MULTI},
};
static sc_lock_table table = SC_LOCK_TABLE(types);
sc_mutex round_mutex = SC_MUTEX(&table, ROUND);

/* The two figures differ only while a writer holds the mutex. */
static struct account {
    sc_mutex mutex;
    volatile uint64_t balance, audited;
} accounts[ACCOUNT_COUNT];

void set_up_accounts(void)
{
    for (struct account *account = accounts; account < accounts + ACCOUNT_COUNT; account++) {
        sc_mutex_init(&account->mutex, &table, ACCOUNT);
        require(sc_mutex_enrol_for_fork(&account->mutex) == SC_OK);
    }
}

static void audit_all(void)
{
    uint64_t total = 0;
    for (struct account *account = accounts; account < accounts + ACCOUNT_COUNT; account++) {
        sc_mutex_read_lock(&account->mutex);
        require(account->balance == account->audited);
        total += account->balance;
    }
    require(total == 0);
    for (struct account *account = accounts; account < accounts + ACCOUNT_COUNT; account++)
        sc_mutex_read_unlock(&account->mutex);
}

void move_money(struct worker *worker)
{
    for (unsigned count = 0; count < 20; count++) {
        struct account *from = &accounts[random_below(&worker->seed, ACCOUNT_COUNT - 1)];
        struct account *to = from + 1;
        uint64_t amount = random_next(&worker->seed);
        sc_mutex_lock(&from->mutex);
        sc_mutex_lock(&to->mutex);
        from->balance -= amount;
        if (amount % 256 == 0)
            sched_yield();
        to->balance += amount;
        from->audited -= amount;
        to->audited += amount;
        sc_mutex_unlock(&from->mutex);
        sc_mutex_unlock(&to->mutex);
    }
    audit_all();
}

void try_audit(void)
{
    if (sc_mutex_try_lock(&accounts[0].mutex)) {
        require(accounts[0].balance == accounts[0].audited);
        sc_mutex_unlock(&accounts[0].mutex);
    }
}

void keep_records(struct worker *worker)
{
    enum { COUNT = 16 };
    static sc_pool pool;
    static sc_address_map owners = {.record_bytes = sizeof(uint64_t)};
    uint64_t *records[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        records[i] = sc_pool_allocate(&pool, 8 + random_below(&worker->seed, 200));
        require(records[i] && *records[i] == 0);
        *records[i] = random_next(&worker->seed);
        require(sc_address_map_add(&owners, (uintptr_t)records[i], records[i]) == SC_OK);
    }
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t copy;
        require(sc_address_map_remove(&owners, (uintptr_t)records[i], &copy) == SC_OK);
        require(copy == *records[i]);
        require(sc_pool_free(&pool, records[i]) == SC_OK);
    }
}
