/* Compressed sections, checked against what objcopy was given to compress. */
#include "support/child.h"
#include "support/random.h"
#include "symbolize/debug_files.h"
#include "symbolize/plugins.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(inflate, .timeout = 120);

enum { SAMPLE_BYTES = 5 * SCI_CHUNK_BYTES + 12345 };

/* Stretches of noise, which zlib stores, of skewed bytes, which get long codes, and of copies. */
static struct bytes make_sample(void)
{
    struct bytes sample = {malloc(SAMPLE_BYTES), SAMPLE_BYTES};
    uint64_t seed = 1;
    for (size_t at = 0; at < sample.size;) {
        size_t stretch = at / 100000 % 4, length = 1 + random_below(&seed, 600);
        size_t distance = 1 + random_below(&seed, 1u << random_below(&seed, 16));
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
    struct sci_store store;
    struct sci_elf elf;
    struct sci_section section;
};

static void open_sample(struct compressed *sample, size_t max_cache_bytes)
{
    enter_scratch_folder();
    *sample = (struct compressed){
        .expected = make_sample(),
        .store = {.allowance = UINT64_MAX, .max_cache_bytes = max_cache_bytes},
    };
    write_whole_file("sample", sample->expected);
    shell("objcopy --add-section .debug_sample=sample " PLUGINS "nodebug.so plain.so && "
          "objcopy --compress-debug-sections=zlib plain.so lib.so && rm sample plain.so");
    cr_assert_eq(sci_elf_open(&sample->elf, &sample->store, "lib.so"), SC_OK);
    sample->section = sci_elf_contents(&sample->elf, sci_elf_find(&sample->elf, "debug_sample"));
    cr_assert(sample->section.size == SAMPLE_BYTES && sample->section.compressed_size > 0);
}

static void assert_view(struct compressed *sample, size_t offset, size_t size)
{
    struct sci_cursor view = sci_section_view(&sample->section, offset, size);
    cr_assert_eq(sci_cursor_left(&view), SCI_MIN(size, SAMPLE_BYTES - offset));
    cr_assert_eq(memcmp(view.at, sample->expected.at + offset, sci_cursor_left(&view)), 0,
                 "%zu bytes at %zu", size, offset);
}

Test(inflate, gives_any_part_in_any_order_across_evictions)
{
    static struct compressed sample;
    open_sample(&sample, 64 << 20);
    uint64_t seed = 2;
    for (unsigned i = 1; i <= 200; i++) {
        assert_view(&sample, random_below(&seed, SAMPLE_BYTES), 1u << random_below(&seed, 21));
        if (i % 20 == 0) {
            sci_section_forget(&sample.section);
            sci_store_evict(&sample.store);
        }
    }
    assert_view(&sample, 0, SAMPLE_BYTES);
}

Test(inflate, goes_no_further_than_it_must)
{
    static struct compressed sample;
    open_sample(&sample, 64 << 20);
    assert_view(&sample, 100, 100);
    cr_assert_lt(sample.store.cache.mapped_bytes, 2 * SCI_CHUNK_BYTES);
}

Test(inflate, keeps_nothing_on_the_way_when_memory_is_short)
{
    static struct compressed sample;
    open_sample(&sample, 4096);
    assert_view(&sample, SAMPLE_BYTES - 100, 100);
    cr_assert_lt(sample.store.cache.mapped_bytes, 2 * SCI_CHUNK_BYTES);
    assert_view(&sample, 0, SAMPLE_BYTES);
}
