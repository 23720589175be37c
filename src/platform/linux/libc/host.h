/* What src/host asks of the OS and the CPU. It is apart from os.h because it needs libc's types.
 * The rules at the top of os.h hold here too. Define _GNU_SOURCE first. */
#ifndef SCI_PLATFORM_LINUX_LIBC_HOST_H
#define SCI_PLATFORM_LINUX_LIBC_HOST_H

#include "platform/os.h"
#include "platform/span.h"

#include <signal.h>
#include <ucontext.h>

/* ---- Signals. These calls pass no wrapper, neither libc's nor a runtime's. ---- */

enum {
    SCI_LAST_SIGNAL = 64,
    /* glibc and musl keep these two for themselves, and let no program block or handle them. */
    SCI_MARKER_SIGNAL = 32,
    SCI_PRIVATE_SIGNAL = 33
};

#define SCI_MASK_OF(number) ((sci_signal_mask)1 << ((number)-1))

/* Whether signal leaves out SA_RESTART, if an earlier siginterrupt has asked for that. */
#ifdef __GLIBC__
enum { SCI_SIGNAL_RECALLS_SIGINTERRUPT = true };
#else
enum { SCI_SIGNAL_RECALLS_SIGINTERRUPT = false };
#endif

/* The kernel's signals are the first word of a sigset_t. */
static inline sci_signal_mask sci_mask_of_set(const sigset_t *set)
{
    sci_signal_mask mask;
    __builtin_memcpy(&mask, set, sizeof mask);
    return mask;
}

static inline void sci_store_mask(sigset_t *set, sci_signal_mask mask)
{
    __builtin_memcpy(set, &mask, sizeof mask);
}

typedef void sci_signal_handler(int number, siginfo_t *info, void *context);

/* Returns the earlier mask. */
sci_signal_mask sci_os_change_mask(int how, sci_signal_mask mask);
sci_signal_mask sci_os_pending_signals(void);
/* Sends a signal to the calling thread. */
void sci_os_raise(int number);
/* Sends a signal that has arrived once more: to the calling thread if tgkill sent it, and else to
 * the process. */
bool sci_os_send_again(const siginfo_t *info);
/* sigaltstack. */
bool sci_os_swap_signal_stack(const stack_t *wanted, stack_t *earlier);

/* Puts `handler` in front of the private signal's, unless it is there. libc installs its own at a
 * time of its choosing, so call this again before relying on it. */
bool sci_os_take_private_signal(sci_signal_handler *handler, sci_signal_mask blocked);
/* Asks the kernel. sci_os_thread_id may ask libc, which takes a raw clone for its maker. */
sci_os_id sci_os_kernel_thread_id(void);
/* False in a thread that a raw clone gave TLS of its maker's own design. No code that uses libc,
 * errno or the library's thread state can run there. */
bool sci_os_thread_has_libc_storage(void);
/* Hands a private signal that is not ours to libc, or to another copy of the library. */
void sci_os_pass_on_private_signal(siginfo_t *info, void *context);

/* ---- Stacks and contexts ---- */

/* Makes the first page of a mapping fault, and returns the size of a page. */
size_t sci_os_make_guard_page(void *mapping);
/* Returns false unless every byte can be written. It may overwrite some. */
bool sci_os_probe_for_writing(struct sci_span span);

/* Makes a zeroed context describe the point of this call, with the registers that calls keep. */
void sci_os_capture_context(ucontext_t *context);

uintptr_t sci_os_context_sp(const ucontext_t *context);
/* The lowest address that the interrupted function may be using. */
uintptr_t sci_os_context_stack_in_use(const ucontext_t *context);
/* Where a context holds the general registers, and the vector registers if it has them. */
struct sci_span sci_os_context_general_registers(const ucontext_t *context);
struct sci_span sci_os_context_vector_registers(const ucontext_t *context);

enum sci_access { SCI_ACCESS_UNKNOWN, SCI_ACCESS_READ, SCI_ACCESS_WRITE };
enum sci_access sci_os_context_access(const ucontext_t *context);

/* Delivers the signal that is being handled once more, to `handler`, on another stack. It copies
 * the kernel's frame, which ends at `frame_end`, to below `top`. It then changes `context`, so that
 * the return from the present handler enters the new one, with `mask` blocked.
 * Returns the copy's context, or NULL with nothing changed if the other stack has no room. */
const ucontext_t *sci_os_redeliver_signal(siginfo_t *info, ucontext_t *context, uintptr_t frame_end,
                                          uintptr_t top, sci_signal_handler *handler,
                                          sci_signal_mask mask);

/* ---- Other threads ---- */

/* False only if the caller is the one thread. */
bool sci_os_may_have_other_threads(void);

typedef void sci_thread_visitor(void *context, sci_os_id thread);
/* A thread that starts or ends meanwhile may be missed, and one that ends may hide another. */
sc_status sci_os_list_threads(sci_thread_visitor *visit, void *context);

enum { SCI_THREAD_NAME_BYTES = 16 };
bool sci_os_thread_name(sci_os_id thread, char name[SCI_THREAD_NAME_BYTES]);
/* True for a thread that has ended, or that the kernel made for its own work. Slow. */
bool sci_os_thread_runs_no_code(sci_os_id thread);

/* A system call in which a thread sleeps. A handler that interrupts it makes it fail with EINTR,
 * and is not told enough to make it again. Zeroed, it is none. */
struct sci_sleep {
    uint64_t fingerprint; /* Of its pc, sp and later arguments, which all outlast it. */
    uintptr_t first_argument;
    uint32_t call;
};

/* What a thread remembers of the last sleep that it resumed. */
struct sci_resumed_sleep {
    struct sci_sleep sleep;
    uint64_t first_resumed_ns;
    uint64_t sleep_count; /* How often the thread had slept by then. */
};

/* Sends the private signal, which arrives with SI_QUEUE, and `value` in si_value. Returns
 * SC_NOT_FOUND if the thread is gone. */
sc_status sci_os_interrupt_thread(sci_os_id thread, void *value);
/* Its handler calls these first and last. If the signal cut a sleep short, the second changes
 * `context` so that the sleep goes on. */
void sci_os_note_interruption(struct sci_resumed_sleep *last);
void sci_os_resume_sleep(const siginfo_t *info, ucontext_t *context,
                         struct sci_resumed_sleep *last);
/* For a context that goes to a handler of the program's. If it is at the end of a sleep that is
 * known by its code, a signal that comes as the handler returns will not resume that sleep. */
void sci_os_mark_sleep_as_ended(ucontext_t *context);

/* PTHREAD_KEYS_MAX, which a freestanding <limits.h> may lack. */
#ifdef __GLIBC__
enum { SCI_THREAD_KEYS = 1024 };
#else
enum { SCI_THREAD_KEYS = 128 };
#endif

/* Where libc keeps a thread's own data. */
struct sci_thread_storage {
    uintptr_t descriptor; /* Its pthread_t. */
    uintptr_t thread_pointer;
};

typedef void sci_span_visitor(void *context, struct sci_span span);

struct sci_thread_storage sci_os_own_storage(void);
/* The block that holds a thread's result, among much else. It may overstate the size. */
struct sci_span sci_os_descriptor_span(uintptr_t descriptor);
/* The descriptor, and the TLS of the modules that were loaded at start. */
struct sci_span sci_os_static_tls(struct sci_thread_storage storage);
/* Visits the table of a stopped thread's TLS blocks, and each block outside the static TLS. */
void sci_os_visit_dynamic_tls(struct sci_thread_storage storage, sci_span_visitor *visit,
                              void *context);

/* ---- The process ---- */

/* Marks private anonymous pages, for as long as they are mapped. */
bool sci_os_mark_mapping(struct sci_span pages);
/* Takes the mark off the whole pages of a stack, whose dead frames are full of stale pointers. */
void sci_os_unmark_stack(struct sci_span stack);
/* Returns false unless madvise, given this, would set or clear the mark. Then it does nothing but
 * give the error of a bad range, or 0. */
bool sci_os_drop_advice(void *address, size_t size, int advice, int *error);
/* Visits the pages that may have been written to, of marked mappings and of files that are mapped
 * privately. Returns false if it missed some. */
bool sci_os_visit_program_pages(sci_span_visitor *visit, void *context);

/* The environment's array, if that is still the one which the kernel put above the first stack. */
struct sci_span sci_os_first_environment(void);
/* Has `callback` run when the calling thread calls exit, before any exit handler. It may call
 * malloc. Returns false if libc has no way. */
bool sci_os_watch_start_of_exit(void (*callback)(void *unused));
/* From an exit handler: flushes the streams as exit would, and ends with another status. */
_Noreturn void sci_os_finish_exit(int status);
/* True if a signal interrupted abort, which ends the process even if a handler returns. */
bool sci_os_context_is_in_abort(const ucontext_t *context);
/* False only if exec is sure to refuse the file. */
bool sci_os_may_execute(const char *path);

/* Returns an address in the loader, or 0 if the loader's blocks never pass the allocation hooks. */
uintptr_t sci_os_address_in_allocating_loader(void);
/* True for flags with which dlopen lets a module bind to libc before it looks at us. */
bool sci_os_binds_deeply(int dlopen_flags);

#endif
