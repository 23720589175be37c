/* Everything that the library asks of the OS. The build picks the files that define it.
 *
 * Every port supplies what <sancommon/port.h> declares. A port needs a group below only if it
 * builds a component that calls it.
 *
 * Each function keeps errno, never calls malloc, is no cancellation point, and is safe in a signal
 * handler unless it says otherwise.
 *
 * The build defines SCI_HOSTED as 1 if there is a libc, and SCI_TLS as 1 if TLS may be used. */
#ifndef SCI_PLATFORM_OS_H
#define SCI_PLATFORM_OS_H

#include <sancommon/port.h>

#include <stdatomic.h>

/* ---- Threads ---- */

/* A vfork child runs in the memory of the thread that made it, under an id of its own.
 * sci_os_lasting_thread_id returns that thread's id there, and the caller's own anywhere else.
 *
 * sci_os_forking_thread_id is called in a child process, after the thread `old_id` began a fork in
 * the parent. It returns the id that the forking thread has in the child, or 0 if the child is not
 * from that fork but from another thread's vfork. */
#if SCI_HOSTED && defined(__linux__)
sci_os_id sci_os_lasting_thread_id(void);
sci_os_id sci_os_forking_thread_id(sci_os_id old_id);
#else
static inline sci_os_id sci_os_lasting_thread_id(void)
{
    return sci_os_thread_id();
}

static inline sci_os_id sci_os_forking_thread_id(sci_os_id old_id)
{
    (void)old_id;
    return sci_os_thread_id();
}
#endif

/* Has `callback` run first on each worker thread that the system makes by itself. Only macOS says
 * when it makes one. */
typedef void sci_worker_callback(void);
#if SCI_HOSTED
extern __attribute__((visibility("hidden"))) _Atomic(sci_worker_callback *) sci_os_worker_callback;
#endif

static inline void sci_os_watch_system_workers(sci_worker_callback *callback)
{
#if SCI_HOSTED
    atomic_store(&sci_os_worker_callback, callback);
#else
    (void)callback;
#endif
}

/* True if the runtime's constructors may run before the library's. Mach-O orders constructors by
 * priority only within one file. */
#if SCI_HOSTED
bool sci_os_constructors_may_run_late(void);
#else
static inline bool sci_os_constructors_may_run_late(void)
{
    return false;
}
#endif

/* SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV, as bits of an sci_signal_mask. */
#if defined(__linux__)
#define SCI_CRASH_SIGNALS (1U << 3 | 1U << 5 | 1U << 6 | 1U << 7 | 1U << 10)
#elif defined(__APPLE__)
#define SCI_CRASH_SIGNALS (1U << 3 | 1U << 5 | 1U << 9 | 1U << 7 | 1U << 10)
#else
#define SCI_CRASH_SIGNALS 0U
#endif

/* True if the calling thread, which blocks `mask`, may be in the handler of one of those. */
#if SCI_HOSTED && defined(__linux__)
bool sci_os_may_be_in_crash_handler(sci_signal_mask mask);
#else
static inline bool sci_os_may_be_in_crash_handler(sci_signal_mask mask)
{
    return mask & SCI_CRASH_SIGNALS;
}
#endif

#if SCI_HOSTED && defined(__linux__)
/* The thread pointer of the ELF TLS ABI. */
static inline const char *sci_thread_pointer(void)
{
    const char *pointer;
#if defined(__x86_64__)
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#elif defined(__i386__)
    __asm__("mov %%gs:0, %0" : "=r"(pointer));
#else
    pointer = __builtin_thread_pointer();
#endif
    return pointer;
}
#endif

/* Without TLS, every call needs the caller's id. sci_os_quick_thread_id reads libc's own copy of
 * it, or returns 0 until some thread's sci_os_locate_thread_id has found where that is. */
#if SCI_HOSTED && !SCI_TLS && defined(__linux__)
enum { SCI_HAS_QUICK_THREAD_ID = 1 };
extern _Atomic intptr_t sci_thread_id_offset __attribute__((visibility("hidden")));
void sci_os_locate_thread_id(void);

__attribute__((no_sanitize("address", "thread"))) static inline sci_os_id
sci_os_quick_thread_id(void)
{
    /* Relaxed: every store writes the same offset. */
    intptr_t offset = atomic_load_explicit(&sci_thread_id_offset, memory_order_relaxed);
    return offset ? *(const volatile uint32_t *)(sci_thread_pointer() + offset) : 0;
}
#else
enum { SCI_HAS_QUICK_THREAD_ID = 0 };

static inline void sci_os_locate_thread_id(void)
{
}

static inline sci_os_id sci_os_quick_thread_id(void)
{
    return 0;
}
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

/* Calls `function` with the stack pointer at `top`, which is aligned to 16 bytes. A walk of the
 * stack leads back through the call. */
void sci_os_call_on_stack(void *argument, void (*function)(void *argument), uintptr_t top);

/* ---- Files and the environment ---- */

struct sci_file_info {
    uint64_t device, inode;
    uint64_t size_bytes;
    uint64_t modified_ns, changed_ns;
    bool is_regular;
};

/* Opens a file to read, close-on-exec. Never waits, even for a FIFO.
 * Returns SC_NOT_FOUND or SC_IO_ERROR on failure. */
sc_status sci_os_open(const char *path, sci_fd *opened);
/* Explains an SC_IO_ERROR from sci_os_open: true if trying again is of no use, as with a lack of
 * permission, and false for a lack of descriptors or memory. */
bool sci_os_is_forbidden(const char *path);
/* Creates a private file to write. Returns SC_ALREADY_EXISTS if anything, a link too, is there. */
sc_status sci_os_create(const char *path, sci_fd *created);
/* Does nothing if the folder is there, or cannot be made. */
void sci_os_make_folder(const char *path);
void sci_os_close(sci_fd fd);
/* Returns a close-on-exec duplicate, away from the numbers that programs use, or SCI_NO_FD. */
sci_fd sci_os_duplicate(sci_fd fd);

/* Reads up to `size` bytes at `offset`. *read_bytes is less than `size` only at the end. */
sc_status sci_os_read(sci_fd fd, uint64_t offset, void *out, size_t size, size_t *read_bytes);
sc_status sci_os_file_info(sci_fd fd, struct sci_file_info *info);
/* Writes a link's target, terminated. Returns SC_TRUNCATED if it does not fit. */
sc_status sci_os_read_link(const char *path, char *out, size_t capacity);
/* Writes the absolute path, free of links, by which an open file can be reached now. */
bool sci_os_file_path(sci_fd fd, char *out, size_t capacity);
/* Returns a link that opens the running program, even if its file was deleted or replaced. */
const char *sci_os_program_file(void);
bool sci_os_is_terminal(sci_fd fd);

/* Returns an environment variable's value, or NULL. */
const char *sci_os_environment(const char *name);

/* Writes the working directory's absolute path, terminated. Returns false if it cannot. */
bool sci_os_working_directory(char *out, size_t capacity);

/* ---- Memory that the library does not own ---- */

/* `page` is a multiple of SCI_PAGE_BYTES. It makes only system calls that sandboxes allow. */
bool sci_os_page_is_readable(uintptr_t page);
/* Copies through the kernel. Returns false, without a fault, unless every byte can be read. */
bool sci_os_read_memory(uintptr_t address, void *out, size_t size);

/* The same for many reads, which share a descriptor until the run is ended. It works zeroed.
 * It may also read pages that are mapped but protected. */
struct sci_memory_run {
    sci_fd file;
    bool has_begun, has_file;
};
bool sci_os_read_memory_in_run(struct sci_memory_run *run, uintptr_t address, void *out,
                               size_t size);
void sci_os_end_memory_run(struct sci_memory_run *run);

/* Returns how much of the process's resident memory no file backs, or 0 if the OS does not say. */
uint64_t sci_os_resident_anonymous_bytes(void);

/* ---- Signal frames ---- */

/* True in the trampoline that a signal handler returns to. `code` is as in cpu.h. */
bool sci_os_is_signal_return(const uint8_t *code);
/* True if a frame record of the kernel's or the trampoline's lies between a handler's and that of
 * the interrupted code. Its return address means nothing. */
bool sci_os_signal_adds_frame_record(void);
/* Fills in SCI_REGISTER_COUNT registers from a ucontext, and returns the pc. */
uintptr_t sci_os_context_registers(const void *ucontext, uintptr_t *values);
/* True if the signal came because the instruction at the pc could not be fetched. */
bool sci_os_context_failed_to_fetch(const void *ucontext);

/* ---- Loaded images. Nothing here takes a lock unless it says so. ---- */

/* Where the executable or shared object that holds this library starts, or 0 if unknown. */
#if defined(__ELF__)
extern const char sci_own_elf_header[] __asm__("__ehdr_start")
    __attribute__((weak, visibility("hidden")));
#define SCI_OWN_IMAGE ((uintptr_t)sci_own_elf_header)
#else
#define SCI_OWN_IMAGE ((uintptr_t)0)
#endif

/* Both are 0 when the loader cannot say, as while it is unmapping an image. */
struct sci_loader_version {
    uint64_t changes; /* While this stays the same, no image is loaded or unloaded. */
    uint64_t unloads; /* While this stays the same, no image is unloaded. */
};

/* Costs only a few loads. */
struct sci_loader_version sci_os_loader_version(void);

/* What the loader says of an image. Another thread may be unloading it. */
struct sci_image {
    uintptr_t header;    /* Where its ELF header is, unless it was linked for another address. */
    uintptr_t dynamic;   /* The address of its dynamic section, or 0 if that is not known. */
    uintptr_t name_slot; /* The address of the loader's pointer to its name, or 0. */
};

enum sci_loader_answer { SCI_LOADER_HAS_IMAGE, SCI_LOADER_HAS_NONE, SCI_LOADER_CANNOT_SAY };

/* A quick search, which misses an image that dlopen is still relocating. */
enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image);

/* Visits the loaded images until the visitor returns false. Returns true if it got to the end. */
typedef bool sci_image_visitor(const struct sci_image *image, void *context);
bool sci_os_list_images(sci_image_visitor *visit, void *context);

/* These return the address of an ELF header, or 0. */
uintptr_t sci_os_program_image(void);
uintptr_t sci_os_vdso_image(void);

/* Returns the path by which the program was started, which may be relative or stale, or "". */
const char *sci_os_program_name(void);

/* True only if the image with this dynamic section was loaded at start, and so stays. */
bool sci_os_was_loaded_at_start(uintptr_t dynamic_section);

/* True if the file changed so lately that another change might get the same times. */
bool sci_os_file_is_fresh(const struct sci_file_info *info);

/* Adjacent mappings of one file. */
struct sci_mapped_file {
    uintptr_t start;
    uint64_t inode;
    char *path;         /* The caller's buffer of SCI_PATH_BYTES, or NULL. */
    bool is_image;      /* They start with the file's first byte, and there is code among them. */
    bool holds_address; /* One of them holds the address that was asked about. */
};

enum { SCI_PATH_BYTES = 4096 };

/* Asks the kernel for the last file that is mapped at or below `address`. Slow.
 * Returns SC_NOT_FOUND if there is none, SC_UNSUPPORTED if the kernel will not say, and
 * SC_IO_ERROR if it may say later. */
sc_status sci_os_find_mapped_file(uintptr_t address, struct sci_mapped_file *file);

/* Has `callback` run, after all other destructors, if the object that holds this library is about
 * to be unloaded while the process lives on. Called once, from a constructor. */
#if SCI_HOSTED && defined(__linux__)
void sci_os_watch_unload(void (*callback)(void));
/* Takes the __dso_handle of an object that registers fork handlers, and returns what glibc is to be
 * given. That is NULL for the object that holds this library, if it is never unloaded. */
void *sci_os_fork_handler_owner(void *handle);
extern void *sci_own_dso_handle __asm__("__dso_handle") __attribute__((visibility("hidden")));
#else
static inline void sci_os_watch_unload(void (*callback)(void))
{
    (void)callback;
}
#endif

/* Returns the address that sc_real_function describes, or 0. It may take the loader's lock. */
uintptr_t sci_os_next_function(const char *name);

/* The strings are the loader's, and go when the module does. */
struct sci_code_name {
    const char *module;
    uintptr_t module_offset;
    const char *symbol; /* Or NULL. */
    uintptr_t symbol_offset;
};

/* For a port with no symbolizer. Returns false if no module has the address.
 * It may take the loader's lock. */
bool sci_os_name_code(uintptr_t address, struct sci_code_name *name);

/* ---- ThreadSanitizer ---- */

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

/* The detector is "blind" if it is present and the library was built without it. Only then do
 * sci_race_acquire and sci_race_release tell it anything. */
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
