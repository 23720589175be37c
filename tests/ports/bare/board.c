/* The whole platform interface of PLATFORM=bare, for a board with one block of memory and no system
 * calls. */
#include "board.h"

#include "platform/cpu.h"
#include "platform/os.h"

#include <stdatomic.h>

enum { PAGE_COUNT = BOARD_MEMORY_BYTES / SCI_PAGE_BYTES };

static _Alignas(SCI_PAGE_BYTES) char ram[PAGE_COUNT][SCI_PAGE_BYTES];
static atomic_bool page_is_used[PAGE_COUNT];

static void release_pages(size_t first, size_t end)
{
    while (first < end)
        page_is_used[first++] = false;
}

/* First fit. It takes no lock, so an interrupt handler may call it too. */
void *sci_os_map(size_t size_bytes)
{
    size_t count = size_bytes / SCI_PAGE_BYTES, first = 0;
    for (size_t page = 0; page < PAGE_COUNT; page++) {
        if (page_is_used[page] || atomic_exchange(&page_is_used[page], true)) {
            release_pages(first, page);
            first = page + 1;
        } else if (page + 1 - first == count) {
            return __builtin_memset(&ram[first], 0, size_bytes);
        }
    }
    release_pages(first, PAGE_COUNT);
    return NULL;
}

void sci_os_unmap(void *memory, size_t size_bytes)
{
    size_t first = ((uintptr_t)memory - (uintptr_t)ram) / SCI_PAGE_BYTES;
    release_pages(first, first + size_bytes / SCI_PAGE_BYTES);
}

/* A wait may return early, so a board with no scheduler to call can spin. */
void sci_os_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t timeout_us)
{
    for (uint32_t spin = 0; spin < timeout_us && *word == expected; spin++)
        sci_cpu_relax();
}

void sci_os_wake(_Atomic uint32_t *word, bool all)
{
    (void)word, (void)all;
}

/* The time-stamp counter ticks a few times in a nanosecond, which is near enough for a test. */
uint64_t sci_os_monotonic_ns(void)
{
    return __builtin_ia32_rdtsc() / 2;
}

/* A kernel would read its task's number from a register. These never repeat. */
sci_os_id sci_os_thread_id(void)
{
    static _Atomic sci_os_id last_task;
    static _Thread_local sci_os_id task;
    return task ? task : (task = ++last_task);
}

uint64_t sci_os_thread_birth(void)
{
    return 0;
}

bool sci_os_thread_is_gone(sci_os_id id)
{
    (void)id;
    return false;
}

bool sci_os_thread_is_exiting(sci_os_id id)
{
    (void)id;
    return false;
}

void sci_os_describe_thread(struct sci_os_thread *thread)
{
    *thread = (struct sci_os_thread){.is_main = sci_os_thread_id() == 1};
}

/* Tasks call sc_thread_ending themselves. */
void sci_os_watch_thread_exit(sci_exit_callback *callback)
{
    (void)callback;
}

/* This board has no interrupts. */
sci_signal_mask sci_os_block_signals(void)
{
    return 0;
}

void sci_os_restore_signals(sci_signal_mask mask)
{
    (void)mask;
}

uint64_t sci_os_process_id(void)
{
    return 1;
}

void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
}

_Noreturn void sci_os_abort(void)
{
    __builtin_trap();
}

char board_console[];

sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size)
{
    static _Atomic size_t length;
    size_t at = atomic_fetch_add(&length, size);
    if (fd != SCI_STDERR || at + size >= sizeof board_console)
        return SC_IO_ERROR;
    __builtin_memcpy(board_console + at, bytes, size);
    return SC_OK;
}
