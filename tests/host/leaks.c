/* The search for leaks, on blocks in a mapping that is no root. The leak checker's tests have more.
 */
#include <sancommon/leaks.h>

#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(leaks, .timeout = 120);

enum { BLOCK_COUNT = 6, BLOCK_BYTES = 32 };

static sc_address_map blocks = {.record_bytes = sizeof(sc_block)};
static sc_depot stacks;
static volatile uintptr_t root;
/* Negated, so that it points to no block. */
static volatile uintptr_t hidden_base;
static char found[BLOCK_COUNT + 1];
static sc_status status;

/* Each has a page to itself. */
static uintptr_t *block_at(size_t index)
{
    return (uintptr_t *)(-hidden_base + (index + 1) * (size_t)getpagesize());
}

static void note_leak(void *unused, uintptr_t address, const sc_block *block, bool is_direct)
{
    (void)unused, (void)address;
    found[block->tag] = is_direct ? 'D' : 'i';
}

static bool is_fourth(void *unused, const sc_block *block)
{
    (void)unused;
    return block->tag == 3;
}

static void add_blocks(void)
{
    hidden_base = -(uintptr_t)mmap(NULL, (BLOCK_COUNT + 1) * (size_t)getpagesize(),
                                   PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        sc_address_map_add(&blocks, (uintptr_t)block_at(i),
                           &(sc_block){.size = BLOCK_BYTES, .tag = (uint16_t)i});
    block_at(0)[1] = (uintptr_t)block_at(1) + BLOCK_BYTES - 1;
    block_at(1)[0] = (uintptr_t)block_at(2) + BLOCK_BYTES;
    block_at(3)[3] = (uintptr_t)block_at(4);
    mprotect(block_at(5), BLOCK_BYTES, PROT_NONE);
}

/* The caller's own registers and stack are left out of the world, since they may hold anything. */
static void search_from_globals(void *search, const sc_world *world)
{
    (void)world;
    status = sc_find_leaks(&(sc_world){0}, search);
}

static const char *leaks_with(sc_block_filter *is_excused)
{
    sc_leak_search search = {&blocks, &stacks, note_leak, .is_excused = is_excused};
    memset(found, '-', BLOCK_COUNT);
    cr_assert_eq(sc_stop_world(&(sc_stop_options){.timeout_ms = 100}, search_from_globals, &search),
                 SC_OK);
    cr_assert_eq(status, SC_OK);
    return found;
}

Test(leaks, follows_pointers_into_a_block_but_not_past_it_and_can_search_again)
{
    add_blocks();
    cr_assert_str_eq(leaks_with(NULL), "DiDDiD");
    root = (uintptr_t)block_at(0) + 5;
    cr_assert_str_eq(leaks_with(NULL), "--DDiD");
    root = 0;
    cr_assert_str_eq(leaks_with(is_fourth), "DiD--D");
}

Test(leaks, visits_nothing_if_a_thread_is_unsettled_or_the_records_are_too_small)
{
    add_blocks();
    sc_leak_search search = {.blocks = &blocks, .stacks = &stacks, .visit = note_leak};
    cr_assert_eq(sc_find_leaks(&(sc_world){.unsettled_count = 1}, &search), SC_TRUNCATED);
    search.blocks = &(sc_address_map){.record_bytes = sizeof(size_t)};
    cr_assert_eq(sc_find_leaks(&(sc_world){0}, &search), SC_INVALID_ARGUMENT);
    cr_assert_str_empty(found);
}
