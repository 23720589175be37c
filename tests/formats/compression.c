/* The decompressors, checked against what gzip, zstd and xz were given to compress. */
#include "formats/compression.h"
#include "support/child.h"
#include "support/random.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(compression, .timeout = 120);

enum { LARGE_BYTES = 600011, SMALL_BYTES = 1500, GUARD_BYTE = 0xa5, GUARD_BYTES = 64 };

struct sample {
    uint8_t bytes[LARGE_BYTES];
    size_t size;
    uint8_t compressed[2 * LARGE_BYTES];
    struct sci_compressed stream;
};

static struct sample sample;
static uint8_t output[LARGE_BYTES + GUARD_BYTES];

/* Six stretches: noise, which is stored; copies; skewed bytes, which get long codes; one byte; a
 * few letters; and bytes that look like branches to the filters of xz. */
static void make_sample(size_t size)
{
    static const uint8_t branches[] = {0xe8, 0xe9, 0, 0xff, 0x94, 0x90, 0xf0, 1};
    uint64_t seed = 1;
    sample.size = size;
    for (size_t at = 0; at < size;) {
        size_t stretch = at * 6 / size, length = 1 + random_below(&seed, size > 5000 ? 600 : 20);
        size_t distance = 1 + random_below(&seed, 1u << random_below(&seed, 17));
        for (; length > 0 && at < size; length--, at++) {
            uint64_t noise = random_next(&seed);
            const uint8_t choices[] = {
                (uint8_t)noise,
                length > 1 && distance <= at ? sample.bytes[at - distance] : (uint8_t)noise,
                (uint8_t)__builtin_clzll(noise | 1),
                7,
                (uint8_t)('a' + noise % 5),
                noise & 0x300 ? branches[noise % sizeof branches] : (uint8_t)noise,
            };
            sample.bytes[at] = choices[stretch];
        }
    }
}

/* Puts the DEFLATE data of a gzip file between zlib's header and trailer. */
static void turn_gzip_into_zlib(void)
{
    enum { GZIP_HEADER_BYTES = 10, GZIP_TRAILER_BYTES = 8 };
    size_t size = sample.stream.size - GZIP_HEADER_BYTES - GZIP_TRAILER_BYTES;
    uint32_t checksum = __builtin_bswap32(sci_adler32(1, sample.bytes, sample.size));
    memmove(sample.compressed + 2, sample.compressed + GZIP_HEADER_BYTES, size);
    sample.compressed[0] = 0x78;
    sample.compressed[1] = 0x9c;
    memcpy(sample.compressed + 2 + size, &checksum, sizeof checksum);
    sample.stream.size = 2 + size + sizeof checksum;
}

/* The shell command has the sample on its input, and in the file $f. */
static void compress_sample(enum sci_compression format, const char *command)
{
    char path[] = "/tmp/sancommon-sample-XXXXXX", packed_path[sizeof path + 2];
    FILE *file = fdopen(mkstemp(path), "w");
    cr_assert(file && fwrite(sample.bytes, 1, sample.size, file) == sample.size && !fclose(file));
    snprintf(packed_path, sizeof packed_path, "%s.z", path);
    struct outcome tool = run_command("f=%s; (%s) < $f > %s", path, command, packed_path);
    file = fopen(packed_path, "r");
    unlink(path);
    unlink(packed_path);
    cr_assert(succeeded(tool) && file, "%s: %s", command, tool.errors);
    size_t size = fread(sample.compressed, 1, sizeof sample.compressed, file);
    fclose(file);
    sample.stream = (struct sci_compressed){format, size, .bytes = sample.compressed};
    if (format == SCI_ZLIB)
        turn_gzip_into_zlib();
}

/* Also asserts that nothing is written past `size`. */
static bool expands_to(size_t size)
{
    memset(output, GUARD_BYTE, size + GUARD_BYTES);
    bool is_sound = sci_expand(&sample.stream, output, size);
    for (size_t i = 0; i < GUARD_BYTES; i++)
        cr_assert(output[size + i] == GUARD_BYTE);
    return is_sound;
}

static bool output_is_sample(void)
{
    return memcmp(output, sample.bytes, sample.size) == 0;
}

static const struct setting {
    enum sci_compression format;
    const char *command;
} settings[] = {
    {SCI_ZLIB, "gzip -n1"},
    {SCI_ZLIB, "gzip -n6"},
    {SCI_ZSTD, "zstd -c $f"},
    {SCI_ZSTD, "zstd --fast=3 --no-check"},
    {SCI_ZSTD, "zstd -16 --zstd=wlog=17"},
    {SCI_ZSTD, "zstd --zstd=wlog=10"},
    {SCI_ZSTD, "zstd --target-compressed-block-size=1500"},
    /* Two frames, with a skippable one between them. */
    {SCI_ZSTD,
     "head -c 777 $f | zstd; printf '\\132*M\\030\\2\\0\\0\\0ab'; tail -c +778 $f | zstd"},
    {SCI_XZ, "xz -2"},
    {SCI_XZ, "xz -0 -T2 --block-size=100000 --check=crc32"},
    {SCI_XZ, "xz --check=sha256 --lzma2=preset=0,lc=1,lp=3,pb=4"},
    {SCI_XZ, "xz --x86 --lzma2=preset=0"},
    {SCI_XZ, "xz --arm64=start=4096 --x86=start=77 --lzma2=preset=0 --check=none"},
    /* Two streams, with padding between them. */
    {SCI_XZ, "head -c 777 $f | xz -0; printf '\\0\\0\\0\\0'; tail -c +778 $f | xz -0"},
};

static const struct setting *const settings_end = settings + SCI_COUNT(settings);

Test(compression, expands_what_the_standard_tools_write)
{
    const size_t sizes[] = {0, 1, SMALL_BYTES, LARGE_BYTES};
    for (size_t i = 0; i < SCI_COUNT(sizes); i++) {
        make_sample(sizes[i]);
        for (const struct setting *setting = settings; setting < settings_end; setting++) {
            compress_sample(setting->format, setting->command);
            cr_assert(expands_to(sample.size) && output_is_sample(), "%s, %zu bytes",
                      setting->command, sample.size);
            cr_assert(setting->format != SCI_XZ ||
                      sci_xz_expanded_size(&sample.stream) == sample.size);
        }
    }
}

Test(compression, refuses_a_size_that_is_not_the_true_one)
{
    make_sample(SMALL_BYTES);
    for (const struct setting *setting = settings; setting < settings_end; setting++) {
        compress_sample(setting->format, setting->command);
        cr_assert(!expands_to(0) && !expands_to(SMALL_BYTES - 1) && !expands_to(SMALL_BYTES + 1),
                  "%s", setting->command);
    }
}

Test(compression, refuses_a_cut_stream_and_never_trusts_a_changed_one)
{
    static const struct setting checked[] = {
        {SCI_ZLIB, "gzip -n"}, {SCI_ZSTD, "zstd -c $f"}, {SCI_XZ, "xz -0"}};
    make_sample(SMALL_BYTES);
    for (size_t i = 0; i < SCI_COUNT(checked); i++) {
        compress_sample(checked[i].format, checked[i].command);
        for (size_t at = 0; at < sample.stream.size; at++) {
            sample.compressed[at] ^= 1 << at % 8;
            /* Adler-32 is weak enough for a change to get past it now and then. */
            cr_assert(!expands_to(SMALL_BYTES) || output_is_sample() ||
                          (checked[i].format == SCI_ZLIB &&
                           sci_adler32(1, output, SMALL_BYTES) ==
                               sci_adler32(1, sample.bytes, SMALL_BYTES)),
                      "%s", checked[i].command);
            sample.compressed[at] ^= 1 << at % 8;
        }
        while (sample.stream.size-- > 0)
            cr_assert(!expands_to(SMALL_BYTES), "%s", checked[i].command);
    }
}

static bool read_sample(void *context, uint64_t offset, void *out, size_t size)
{
    memcpy(out, (const uint8_t *)context + offset - 1000, size);
    return true;
}

/* Each piece gets a buffer with no more history than was asked for, and spoiled working memory. */
static void assert_expands_in_pieces(uint64_t *seed)
{
    static struct sci_expander expander;
    struct sci_compressed stream = {sample.stream.format, sample.stream.size, .read = read_sample,
                                    .context = sample.compressed, .offset = 1000};
    struct sci_expand_position position = {0};
    for (size_t done = 0, size; done < sample.size; done += size) {
        size = 1 + random_below(seed, 1u << random_below(seed, 19));
        size = SCI_MIN(size, sample.size - done);
        size_t history_bytes = sci_expand_history_bytes(&stream, &position);
        cr_assert_leq(history_bytes, done);
        uint8_t *buffer = malloc(history_bytes + size);
        memcpy(buffer, sample.bytes + done - history_bytes, history_bytes);
        memset(&expander, (uint8_t)done, sizeof expander);
        struct sci_output_piece piece = {.bytes = buffer + history_bytes,
                                         .size = size,
                                         .history_bytes = history_bytes,
                                         .is_last = done + size == sample.size};
        cr_assert(sci_expand_piece(&expander, &stream, &position, piece), "at %zu", done);
        cr_assert(!memcmp(buffer, sample.bytes + done - history_bytes, history_bytes + size));
        free(buffer);
    }
}

Test(compression, goes_on_from_a_position_and_its_history_alone)
{
    uint64_t seed = 2;
    make_sample(LARGE_BYTES);
    for (const struct setting *setting = settings; setting < settings_end; setting++) {
        if (setting->format != SCI_XZ) {
            compress_sample(setting->format, setting->command);
            assert_expands_in_pieces(&seed);
        }
    }
}

Test(compression, allows_the_best_ratio_of_each_format_and_little_more)
{
    sample.size = LARGE_BYTES;
    for (const struct setting *setting = settings; setting < settings_end; setting++) {
        compress_sample(setting->format, setting->command);
        cr_assert(expands_to(LARGE_BYTES) && output_is_sample(), "%s", setting->command);
        cr_assert(sci_may_expand_to(&sample.stream, LARGE_BYTES), "%s", setting->command);
        cr_assert(!sci_may_expand_to(&sample.stream, 33000 * sample.stream.size));
    }
}

Test(compression, refuses_filters_that_it_does_not_know)
{
    make_sample(SMALL_BYTES);
    compress_sample(SCI_XZ, "xz --delta --lzma2=preset=0 --check=none");
    cr_assert(!expands_to(SMALL_BYTES) && sci_xz_expanded_size(&sample.stream) == 0);
}
