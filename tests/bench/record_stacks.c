/* Preloaded into a glibc program, records the stack of each allocation, and writes a corpus to
 * $STACKS_FILE at exit. If several processes do so, the one with the most calls keeps the file. */
#include "corpus.h"

#include <sancommon/stackdepot.h>
#include <sancommon/unwind.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* LLVM's depot keeps no more frames than this. */
enum { MAX_CALLS = 2000000, MAX_DEPTH = 255, OWN_FRAMES = 2 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

/* Each payload is the stack's index in the file. */
static sc_depot depot = {.payload_bytes = sizeof(uint32_t)};
static sc_stack_id calls[MAX_CALLS];
static size_t call_count;
static bool is_recording;
/* It checks errors so that it refuses, rather than blocks, when writing the file allocates. */
static pthread_mutex_t recorder = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

__attribute__((noinline)) static void record_call(void)
{
    if (pthread_mutex_lock(&recorder) != 0)
        return;
    if (is_recording && call_count < MAX_CALLS) {
        uintptr_t pcs[OWN_FRAMES + MAX_DEPTH];
        size_t depth = sc_unwind(pcs, OWN_FRAMES + MAX_DEPTH);
        if (depth > OWN_FRAMES)
            calls[call_count] = sc_depot_put(&depot, pcs + OWN_FRAMES, depth - OWN_FRAMES);
        call_count += calls[call_count] != SC_STACK_NONE;
    }
    pthread_mutex_unlock(&recorder);
}

void *malloc(size_t size)
{
    record_call();
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    record_call();
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    record_call();
    return __libc_realloc(ptr, size);
}

/* The mutex's owner does not exist in a child, and the parent has the calls made so far. */
static void stop_in_child(void)
{
    recorder = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    is_recording = false;
    call_count = 0;
}

__attribute__((constructor)) static void start_recording(void)
{
    pthread_atfork(NULL, NULL, stop_in_child);
    is_recording = true;
}

static uint64_t calls_in_file(const char *path)
{
    struct corpus_counts counts;
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    size_t read_count = fread(&counts, sizeof counts, 1, file);
    fclose(file);
    return read_count ? counts.calls : 0;
}

static void write_corpus(FILE *file)
{
    struct corpus_counts counts = {.calls = call_count};
    fseek(file, sizeof counts, SEEK_SET);
    for (sc_stack_id id = SC_STACK_NONE; (id = sc_depot_next(&depot, id));) {
        uintptr_t stack[1 + MAX_DEPTH];
        stack[0] = sc_depot_get(&depot, id, stack + 1, MAX_DEPTH);
        counts.words += fwrite(stack, sizeof *stack, 1 + stack[0], file);
        *(uint32_t *)sc_depot_payload(&depot, id) = (uint32_t)counts.stacks++;
    }
    for (size_t i = 0; i < call_count; i++)
        fwrite(sc_depot_payload(&depot, calls[i]), sizeof(uint32_t), 1, file);
    fseek(file, 0, SEEK_SET);
    fwrite(&counts, sizeof counts, 1, file);
}

__attribute__((destructor)) static void finish_recording(void)
{
    pthread_mutex_lock(&recorder);
    const char *path = getenv("STACKS_FILE");
    FILE *file = path && calls_in_file(path) < call_count ? fopen(path, "w") : NULL;
    if (file) {
        write_corpus(file);
        fclose(file);
    }
    pthread_mutex_unlock(&recorder);
}
