/* The main code and a timer's handler add to one counter, and change the same buckets of a map. */
#include <sancommon/address_map.h>
#include <sancommon/profile.h>

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { INTERRUPTIONS = 5000, ADDRESS_COUNT = 64, ADDRESS_STEP = 256, ADDS_PER_TURN = 8 };

/* What the main code or the handler has done. */
struct party {
    uintptr_t first_address;
    uint64_t records[ADDRESS_COUNT]; /* 0 for an address that is not in the map. */
    uint64_t turns, changes, wrong_answers;
};

static sc_depot depot = {.payload_bytes = sizeof(uint64_t)};
static sc_address_map map = {.record_bytes = sizeof(uint64_t)};
static sc_stack_id stack;
static struct party main_code = {.first_address = 0x10000}, handler = {.first_address = 0x10008};
static volatile sig_atomic_t interruptions;

static void require(bool holds, const char *what)
{
    if (!holds)
        errx(1, "%s", what);
}

/* Adds each of the party's addresses in order, then removes each, and so on. */
static void take_turn(struct party *party)
{
    party->turns++;
    for (unsigned i = 0; i < ADDS_PER_TURN; i++)
        sc_profile_add(&depot, stack, 0, 1);
    size_t index = party->changes % ADDRESS_COUNT;
    uintptr_t address = party->first_address + index * ADDRESS_STEP;
    uint64_t stored = party->records[index], record = party->turns << 20 | address;
    sc_status status = stored ? sc_address_map_remove(&map, address, &record)
                              : sc_address_map_add(&map, address, &record);
    if (status == SC_REENTERED && party == &handler)
        return;
    party->wrong_answers += status != SC_OK || (stored && record != stored);
    party->records[index] = stored ? 0 : record;
    party->changes++;
}

static void on_timer(int signal_number)
{
    (void)signal_number;
    take_turn(&handler);
    interruptions++;
}

static size_t count_kept_records(const struct party *party)
{
    size_t count = 0;
    for (size_t i = 0; i < ADDRESS_COUNT; i++) {
        uint64_t record = 0;
        sc_address_map_get(&map, party->first_address + i * ADDRESS_STEP, &record);
        require(record == party->records[i], "a record was lost or changed");
        count += record != 0;
    }
    return count;
}

int main(void)
{
    stack = sc_depot_put(&depot, &(uintptr_t){1}, 1);
    take_turn(&main_code);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_timer}, NULL);
    /* The timer of real time is left to the alarm that ends a child that hangs. */
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct timespec period = {.tv_nsec = 200000};
    require(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
                timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0,
            "no timer");
    while (interruptions < INTERRUPTIONS)
        take_turn(&main_code);
    signal(SIGPROF, SIG_IGN);
    atomic_signal_fence(memory_order_seq_cst);

    require(sc_profile_get(&depot, stack, 0) == (main_code.turns + handler.turns) * ADDS_PER_TURN,
            "a count was lost");
    require(main_code.wrong_answers + handler.wrong_answers == 0, "the map gave a wrong answer");
    require(count_kept_records(&main_code) + count_kept_records(&handler) ==
                sc_address_map_count(&map),
            "the map's count is wrong");
    require(handler.changes > 0, "the handler never changed the map");
    require(handler.changes < handler.turns, "the handler never met a locked shard");
}
