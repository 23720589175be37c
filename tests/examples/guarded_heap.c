/* The heap under the guard sanitizer, called directly. */
#include "support/child.h"
#include "support/random.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <sancommon/guarded_heap.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(guarded_heap, .timeout = 120);

static const sc_heap_event no_event;

/* The kernel refuses to copy from a page that cannot be read. */
static bool can_read(const char *address)
{
    static int ends[2];
    if (!ends[1])
        cr_assert_eq(pipe(ends), 0);
    char byte;
    return write(ends[1], address, 1) == 1 && read(ends[0], &byte, 1) == 1;
}

static bool is_zeroed(const char *block, size_t size)
{
    return size == 0 || (*block == 0 && memcmp(block, block + 1, size - 1) == 0);
}

static void check_life_of_block(sc_guarded_heap *heap, size_t size, size_t alignment)
{
    size_t page = (size_t)getpagesize();
    char *block = sc_guarded_allocate(heap, size, alignment, (sc_heap_event){7, 8});
    cr_assert(block && (uintptr_t)block % alignment == 0 && (uintptr_t)block % 16 == 0);
    cr_assert(is_zeroed(block, size));
    memset(block, 1, size);
    size_t step = alignment < 16 ? 16 : alignment < page ? alignment : page;
    const char *guard = heap->underflow ? block - 1 : block + (size + step - 1) / step * step;
    if (size > 0) {
        cr_assert_not(can_read(guard), "%zu bytes aligned to %zu", size, alignment);
        cr_assert_str_eq(sc_guarded_explain_fault(heap, guard).kind, "heap-buffer-overflow");
        cr_assert_null(sc_guarded_explain_fault(heap, block + size - 1).kind);
    }
    cr_assert_null(sc_guarded_free(heap, block, (sc_heap_event){9, 10}).kind);
    cr_assert_not(can_read(block));
    sc_heap_error error = sc_guarded_explain_fault(heap, block);
    cr_assert_str_eq(error.kind, "heap-use-after-free");
    cr_assert(error.block.start == block && error.block.size == size);
    cr_assert(error.block.allocated.stack == 7 && error.block.freed.thread == 10);
    cr_assert_str_eq(sc_guarded_free(heap, block, no_event).kind, "double-free");
}

Test(guarded_heap, guards_blocks_of_random_sizes_and_alignments_on_either_side)
{
    sc_guarded_heap heaps[] = {{.max_freed = 2}, {.max_freed = 2, .underflow = true}};
    uint64_t seed = 1;
    for (unsigned i = 0; i < repeats(2000); i++) {
        size_t size = random_next(&seed) % ((size_t)2 << random_next(&seed) % 17);
        check_life_of_block(&heaps[i % 2], size, (size_t)1 << random_next(&seed) % 16);
    }
}

Test(guarded_heap, finds_a_stray_write_to_any_byte_of_the_padding)
{
    sc_guarded_heap heap = {0};
    ptrdiff_t page = getpagesize();
    for (ptrdiff_t offset = 48 - page; offset < 48; offset += offset == -1 ? 36 : 1) {
        char *block = sc_guarded_allocate(&heap, 35, 1, no_event);
        cr_assert_null(sc_guarded_check(&heap).kind);
        block[offset] = 0;
        cr_assert_eq(sc_guarded_check(&heap).address, block + offset);
        cr_assert_eq(sc_guarded_free(&heap, block, no_event).address, block + offset);
    }
}

Test(guarded_heap, reuses_a_slot_only_after_max_freed_others)
{
    sc_guarded_heap heap = {.max_freed = 10};
    for (size_t size = 16; size <= 1 << 20; size <<= 16) {
        char *first = NULL, *block = NULL;
        int count = 0;
        for (; count < 2 || block != first; count++) {
            block = sc_guarded_allocate(&heap, size, 1, no_event);
            first = first ? first : block;
            sc_guarded_free(&heap, block, no_event);
        }
        cr_assert_eq(count, 12);
    }
}

Test(guarded_heap, refuses_what_it_has_no_room_for_and_keeps_errno)
{
    sc_guarded_heap heap = {.max_live = 1};
    errno = EDOM;
    void *too_large = sc_guarded_allocate(&heap, SIZE_MAX, 1, no_event);
    void *too_aligned = sc_guarded_allocate(&heap, 1, SIZE_MAX / 2 + 1, no_event);
    void *block = sc_guarded_allocate(&heap, 1, 1, no_event);
    void *too_many = sc_guarded_allocate(&heap, 1, 1, no_event);
    cr_assert(errno == EDOM && block && !too_large && !too_aligned && !too_many);
    cr_assert_eq(sc_guarded_room(&heap), 0);
    sc_guarded_free(&heap, block, no_event);
    cr_assert_eq(sc_guarded_room(&heap), 1);
    cr_assert_not(sc_guarded_may_hold(&heap, &heap));
    cr_assert_not(sc_guarded_find(&heap, &heap, &(sc_guarded_block){0}));
    cr_assert_null(sc_guarded_free(&heap, &heap, no_event).block.start);
}

static sc_guarded_heap shared_heap = {.max_freed = 4};

/* Returns NULL if no other thread was given its blocks. */
static void *churn(void *mark)
{
    for (unsigned i = 0; i < repeats(3000); i++) {
        void **block = sc_guarded_allocate(&shared_heap, i % 8 ? 24 : 10000, 1, no_event);
        if (!block || *block)
            return mark;
        *block = mark;
        if (sc_guarded_check(&shared_heap).kind || *block != mark ||
            sc_guarded_free(&shared_heap, block, no_event).kind)
            return mark;
    }
    return NULL;
}

Test(guarded_heap, serves_threads_and_the_children_that_are_forked_meanwhile)
{
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, churn, (char *)&shared_heap + i);
    pid_t children[4];
    for (size_t i = 0; i < 4; i++)
        if ((children[i] = fork()) == 0)
            _exit(churn(children) != NULL);
    for (size_t i = 0; i < 4; i++) {
        int status;
        cr_assert(waitpid(children[i], &status, 0) > 0 && status == 0);
    }
    for (size_t i = 0; i < 2; i++) {
        void *failure;
        cr_assert(pthread_join(threads[i], &failure) == 0 && !failure);
    }
}

static size_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t count = 0;
    for (int letter; (letter = fgetc(maps)) != EOF;)
        count += letter == '\n';
    fclose(maps);
    return count;
}

Test(guarded_heap, leaves_a_fork_no_freed_block_to_copy_and_still_knows_them)
{
    static sc_guarded_heap heap = {.max_freed = 2000};
    size_t before = count_mappings();
    char *block = NULL;
    for (unsigned i = 0; i < 1000; i++) {
        block = sc_guarded_allocate(&heap, 10, 1, no_event);
        cr_assert_null(sc_guarded_free(&heap, block, no_event).kind);
    }
    cr_assert_gt(count_mappings(), before + 900);
    if (fork() == 0)
        _exit(count_mappings() > before + 100);
    int status = -1;
    cr_assert(wait(&status) > 0 && status == 0);
    cr_assert(!can_read(block));
    cr_assert_str_eq(sc_guarded_explain_fault(&heap, block).kind, "heap-use-after-free");
    cr_assert_neq(sc_guarded_allocate(&heap, 10, 1, no_event), block);
}
