/* The part of the seam that hot paths need inline. The build defines SCI_TLS and SCI_HOSTED. */
#ifndef SCI_PLATFORM_SEAM_INLINE_H
#define SCI_PLATFORM_SEAM_INLINE_H

#include "platform/seam/core.h"

#include <stdatomic.h>

/* Tells the CPU that this thread is spinning. */
static inline void sci_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Where the executable or shared object that holds this library starts, or 0 if unknown. */
#if defined(__ELF__)
extern const char sci_own_elf_header[] __asm__("__ehdr_start")
    __attribute__((weak, visibility("hidden")));
#define SCI_OWN_IMAGE ((uintptr_t)sci_own_elf_header)
#else
#define SCI_OWN_IMAGE ((uintptr_t)0)
#endif

/* The e_machine of an ELF object for this CPU. */
#if defined(__x86_64__)
enum { SCI_ELF_MACHINE = 62 };
#elif defined(__aarch64__)
enum { SCI_ELF_MACHINE = 183 };
#else
enum { SCI_ELF_MACHINE = 0 };
#endif

/* A kernel's build may forbid the registers that pass a double. */
#if (defined(__x86_64__) && !defined(__SSE2__)) || (defined(__aarch64__) && !defined(__ARM_FP))
enum { SCI_CPU_HAS_FLOAT = 0 };
#else
enum { SCI_CPU_HAS_FLOAT = 1 };
#endif

/* One pointer for each thread. Without TLS it always reads as NULL. */
struct sci_thread;

#if SCI_TLS
/* Initial-exec, because the dynamic models call malloc on a thread's first access. */
extern _Thread_local struct sci_thread *sci_tls_thread
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

static inline struct sci_thread *sci_tls_get(void)
{
    return sci_tls_thread;
}

static inline void sci_tls_set(struct sci_thread *thread)
{
    sci_tls_thread = thread;
}
#else
static inline struct sci_thread *sci_tls_get(void)
{
    return NULL;
}

static inline void sci_tls_set(struct sci_thread *thread)
{
    (void)thread;
}
#endif

/* True only if the process has one thread, so that nothing but a signal handler can race with it.
 * glibc says so from 2.32, and its own malloc then takes no lock. */
#if SCI_HOSTED && defined(__ELF__)
extern char sci_libc_is_single_threaded __asm__("__libc_single_threaded")
    __attribute__((weak, visibility("default")));

static inline bool sci_thread_is_alone(void)
{
    return &sci_libc_is_single_threaded && sci_libc_is_single_threaded;
}
#else
static inline bool sci_thread_is_alone(void)
{
    return false;
}
#endif

/* A relaxed atomic addition. A thread that is alone needs only one that no handler can split. */
static inline void sci_add_to_counter(_Atomic uint64_t *counter, uint64_t amount)
{
#if defined(__x86_64__)
    if (sci_thread_is_alone()) {
        __asm__ volatile("addq %1, %0" : "+m"(*(uint64_t *)counter) : "r"(amount) : "cc");
        return;
    }
#endif
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

/* ThreadSanitizer cannot see the atomics of a library that was built without it, so the library
 * tells it of the orderings that users rely on. A library built with it must not: that would hide
 * the library's own races. */
#if defined(__SANITIZE_THREAD__)
#define SCI_INSTRUMENTED 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define SCI_INSTRUMENTED 1
#endif
#endif

#if SCI_HOSTED && defined(__ELF__)
extern void __tsan_acquire(void *address) __attribute__((weak, visibility("default")));
extern void __tsan_release(void *address) __attribute__((weak, visibility("default")));
/* These call those, unless the detector has forgotten the thread and would crash. */
void sci_os_tell_of_acquire(void *address);
void sci_os_tell_of_release(void *address);
#endif

static inline bool sci_race_detector_is_present(void)
{
#if SCI_HOSTED && defined(__ELF__)
    return __tsan_acquire != NULL;
#else
    return false;
#endif
}

#if SCI_HOSTED && defined(__ELF__) && !defined(SCI_INSTRUMENTED)
static inline bool sci_race_detector_is_blind(void)
{
    return sci_race_detector_is_present();
}

static inline void sci_race_acquire(void *address)
{
    if (__builtin_expect(sci_race_detector_is_present(), 0))
        sci_os_tell_of_acquire(address);
}

static inline void sci_race_release(void *address)
{
    if (__builtin_expect(sci_race_detector_is_present(), 0))
        sci_os_tell_of_release(address);
}
#else
static inline bool sci_race_detector_is_blind(void)
{
    return false;
}

static inline void sci_race_acquire(void *address)
{
    (void)address;
}

static inline void sci_race_release(void *address)
{
    (void)address;
}
#endif

#endif
