/* Checksums. tests/formats/compression.c checks them against those that other tools store. */
#include "formats/checksums.h"
#include "support/random.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(checksums, .timeout = 120);

Test(checksums, have_the_published_check_values)
{
    const uint8_t *digits = (const uint8_t *)"123456789";
    cr_assert_eq(sci_crc32(sci_crc32(0, digits, 4), digits + 4, 5), 0xcbf43926);
    cr_assert_eq(sci_crc64(sci_crc64(0, digits, 4), digits + 4, 5), UINT64_C(0x995dc9bbdf1939fa));
    cr_assert_eq(sci_adler32(1, digits, 9), 0x091e01de);
    cr_assert_eq(sci_xxh64_digest(&(struct sci_xxh64){0}), UINT64_C(0xef46db3751d8e999));
    uint8_t digest[SCI_SHA256_BYTES];
    sci_sha256((const uint8_t *)"abc", 3, digest);
    cr_assert_eq(memcmp(digest, "\xba\x78\x16\xbf\x8f\x01\xcf\xea", 8), 0);
}

Test(checksums, crc32_of_any_length_equals_that_of_its_single_bytes)
{
    static uint8_t bytes[2800];
    uint64_t seed = 1;
    uint32_t one_by_one = 12345;
    for (size_t size = 1; size <= sizeof bytes; size++) {
        bytes[size - 1] = (uint8_t)random_next(&seed);
        one_by_one = sci_crc32(one_by_one, &bytes[size - 1], 1);
        cr_assert(sci_crc32(12345, bytes, size) == one_by_one, "%zu bytes", size);
    }
}

Test(checksums, adler32_sums_the_largest_bytes_without_overflow)
{
    static uint8_t bytes[300007];
    memset(bytes, 0xff, sizeof bytes);
    uint32_t one_by_one = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        one_by_one = sci_adler32(one_by_one, &bytes[i], 1);
    cr_assert_eq(sci_adler32(1, bytes, sizeof bytes), one_by_one);
}
