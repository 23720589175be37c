/* Compressed sections, checked against what objcopy was given to compress. */
#include "support/child.h"
#include "support/random.h"
#include "symbolize/plugins.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(compressed_sections, .timeout = 120);

/* A checkpoint in zstd data is made only when 2 MB more have been expanded. */
enum { SAMPLE_BYTES = (5 << 20) + 12345, SMALL_PART_BYTES = 1 << 20 };

static const char *const compressions[] = {"zlib", "zstd"};

/* Stretches of noise, which zlib stores, of skewed bytes, which get long codes, and of copies. */
static struct bytes make_sample(void)
{
    struct bytes sample = {malloc(SAMPLE_BYTES), SAMPLE_BYTES};
    uint64_t seed = 1;
    for (size_t at = 0; at < sample.size;) {
        size_t stretch = at / 100000 % 4, length = 1 + random_below(&seed, 600);
        size_t distance = 1 + random_below(&seed, 1u << random_below(&seed, 21));
        distance = SCI_MIN(distance, at);
        for (; length > 0 && at < sample.size; length--, at++) {
            uint64_t noise = random_next(&seed);
            sample.at[at] = stretch == 0                  ? (uint8_t)noise
                            : stretch == 2 || length == 1 ? (uint8_t)__builtin_clzll(noise | 1)
                                                          : sample.at[at - distance];
        }
    }
    return sample;
}

struct compressed {
    struct bytes expected;
    struct sci_cache cache;
    struct sci_section *section;
};

/* Ends any lookup, and begins another, in which the file is pinned. */
static void begin_next_lookup(struct compressed *sample)
{
    struct sci_cache_key key = {.kind = SCI_CACHED_FILE};
    cr_assert(sci_close_elf_objects(&sample->cache));
    sci_cache_end_lookup(&sample->cache);
    sci_cache_begin_lookup(&sample->cache);
    struct sci_elf_object *file = sci_elf_object_find(&sample->cache, key);
    if (!file)
        file = sci_elf_object_open(&sample->cache, key, "lib.so", &(sc_status){SC_OK});
    cr_assert_not_null(sci_cache_publish(&sample->cache, file));
    sample->section = &file->sections[SCI_DEBUG_STR];
    cr_assert(sample->section->size == SAMPLE_BYTES && sample->section->compression);
}

static void open_sample(struct compressed *sample, const char *compression, size_t limit_bytes)
{
    enter_scratch_folder();
    sc_symbols_set_limit(limit_bytes);
    *sample = (struct compressed){.expected = make_sample()};
    write_whole_file("sample", sample->expected);
    shell("objcopy --add-section .debug_str=sample " PLUGINS "stripped.so plain.so && "
          "objcopy --compress-debug-sections=%s plain.so lib.so && rm sample plain.so",
          compression);
    begin_next_lookup(sample);
}

static void assert_view(struct compressed *sample, size_t offset, size_t size)
{
    struct sci_cursor view = sci_section_view(sample->section, offset, size);
    cr_assert_eq(sci_cursor_left(&view), SCI_MIN(size, SAMPLE_BYTES - offset));
    cr_assert_eq(memcmp(view.at, sample->expected.at + offset, sci_cursor_left(&view)), 0,
                 "%zu bytes at %zu", size, offset);
}

Test(compressed_sections, give_any_part_in_any_order_across_evictions)
{
    static const size_t limits[] = {64 << 20, 8 << 20, 2 << 20};
    static struct compressed samples[SCI_COUNT(compressions) * SCI_COUNT(limits)];
    uint64_t seed = 2;
    for (size_t i = 0; i < SCI_COUNT(samples); i++) {
        open_sample(&samples[i], compressions[i % 2], limits[i / 2]);
        for (unsigned round = 1; round <= 20; round++) {
            size_t offset = random_below(&seed, SAMPLE_BYTES);
            assert_view(&samples[i], offset, 1u << random_below(&seed, 21));
            if (round % 2 == 0)
                begin_next_lookup(&samples[i]);
        }
        assert_view(&samples[i], 0, SAMPLE_BYTES);
    }
}

Test(compressed_sections, go_no_further_than_they_must)
{
    static struct compressed samples[SCI_COUNT(compressions)];
    for (size_t i = 0; i < SCI_COUNT(samples); i++) {
        open_sample(&samples[i], compressions[i], 64 << 20);
        size_t mapped_bytes = sc_mapped_bytes();
        assert_view(&samples[i], 100, 100);
        cr_assert_lt(sc_mapped_bytes() - mapped_bytes, SMALL_PART_BYTES);
    }
}

Test(compressed_sections, keep_nothing_on_the_way_when_memory_is_short)
{
    static struct compressed sample;
    open_sample(&sample, "zlib", 4096);
    size_t mapped_bytes = sc_mapped_bytes();
    assert_view(&sample, SAMPLE_BYTES - 100, 100);
    cr_assert_lt(sc_mapped_bytes() - mapped_bytes, SMALL_PART_BYTES);
    assert_view(&sample, 0, SAMPLE_BYTES);
}

/* A checkpoint keeps only what is repeated, even by a match that began before it. */
Test(compressed_sections, resume_from_every_zlib_checkpoint)
{
    enum { STEP_BYTES = 128 << 10, WINDOW_BYTES = 32 << 10 };
    static struct compressed sample;
    open_sample(&sample, "zlib", 16 << 20);
    assert_view(&sample, SAMPLE_BYTES - 100, 100);
    for (size_t step = SAMPLE_BYTES / STEP_BYTES; step-- > 0;)
        assert_view(&sample, step * STEP_BYTES, 2 * WINDOW_BYTES);
}

/* Each read of the file counts as progress. */
Test(compressed_sections, go_back_by_way_of_a_checkpoint)
{
    enum { AT_CHECKPOINT = 2 << 20 };
    static struct compressed samples[SCI_COUNT(compressions)];
    for (struct compressed *sample = samples; sample < samples + SCI_COUNT(samples); sample++) {
        open_sample(sample, compressions[sample - samples], 32 << 20);
        uint32_t at_start = sample->cache.progress;
        assert_view(sample, SAMPLE_BYTES - 100, 100);
        uint32_t at_end = sample->cache.progress;
        assert_view(sample, 0, 100);
        assert_view(sample, AT_CHECKPOINT, 100);
        cr_assert_gt(sample->cache.progress, at_end);
        cr_assert_lt(sample->cache.progress - at_end, (at_end - at_start) / 4);
        /* What follows repeats parts of the history. What precedes is not all in the checkpoint. */
        assert_view(sample, AT_CHECKPOINT, 1 << 20);
        assert_view(sample, AT_CHECKPOINT - 500000, 500000);
    }
}
