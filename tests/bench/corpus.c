/* Reads the files of recorded stacks that corpus.h describes. */
#include "corpus.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *read_items(FILE *file, size_t item_bytes, size_t count, const char *path)
{
    void *items = count ? calloc(count, item_bytes) : NULL;
    if (!items || fread(items, item_bytes, count, file) != count)
        errx(1, "%s is not a whole corpus", path);
    return items;
}

static void index_stacks(struct corpus *corpus, const char *path)
{
    struct corpus_counts counts = corpus->counts;
    if (counts.stacks == 0 || counts.stacks > counts.words)
        errx(1, "%s has a wrong count of stacks", path);
    corpus->stacks = calloc(counts.stacks, sizeof *corpus->stacks);
    for (size_t i = 0, word = 0; i < counts.stacks; i++, word += corpus->words[word] + 1) {
        if (word == counts.words || corpus->words[word] >= counts.words - word)
            errx(1, "%s: stack %zu runs past the words", path, i);
        corpus->stacks[i] = &corpus->words[word];
    }
    for (size_t i = 0; i < counts.calls; i++)
        if (corpus->calls[i] >= counts.stacks)
            errx(1, "%s: call %zu names no stack", path, i);
}

struct corpus read_corpus(const char *path)
{
    /* The path goes through the environment, so that the shell never parses it. */
    setenv("CORPUS_PATH", path, 1);
    const char *suffix = strrchr(path, '.');
    bool is_compressed = suffix && strcmp(suffix, ".xz") == 0;
    FILE *file = popen(is_compressed ? "xz -d <\"$CORPUS_PATH\"" : "cat <\"$CORPUS_PATH\"", "r");
    struct corpus corpus;
    if (!file || fread(&corpus.counts, sizeof corpus.counts, 1, file) != 1)
        errx(1, "cannot read %s", path);
    corpus.words = read_items(file, sizeof *corpus.words, corpus.counts.words, path);
    corpus.calls = read_items(file, sizeof *corpus.calls, corpus.counts.calls, path);
    pclose(file);
    index_stacks(&corpus, path);
    return corpus;
}

void free_corpus(struct corpus *corpus)
{
    free(corpus->words);
    free(corpus->stacks);
    free(corpus->calls);
}
