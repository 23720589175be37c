/* Computes checksums in plain C, with no tables that outlast a call. */
#include "formats/checksums.h"

#include "formats/stream.h"

/* ---- Adler-32 (RFC 1950) ---- */

enum {
    ADLER_MODULUS = 65521,
    /* Independent sums, which compilers turn into vector code. */
    ADLER_LANES = 16,
    /* 255 * rows * rows / 2 must fit in 32 bits. */
    ADLER_MAX_ROWS = 4096,
};

uint32_t sci_adler32(uint32_t checksum, const uint8_t *bytes, size_t size)
{
    uint64_t sum = checksum & 0xffff, sum_of_sums = checksum >> 16;
    while (size >= ADLER_LANES) {
        size_t rows = SCI_MIN(size / ADLER_LANES, (size_t)ADLER_MAX_ROWS);
        uint32_t sums[ADLER_LANES] = {0}, sums_of_sums[ADLER_LANES] = {0};
        for (size_t row = 0; row < rows; row++, bytes += ADLER_LANES) {
            for (size_t lane = 0; lane < ADLER_LANES; lane++) {
                sums[lane] += bytes[lane];
                sums_of_sums[lane] += sums[lane];
            }
        }
        size -= rows * ADLER_LANES;
        sum_of_sums += sum * rows * ADLER_LANES;
        for (size_t lane = 0; lane < ADLER_LANES; lane++) {
            sum += sums[lane];
            sum_of_sums += (uint64_t)sums_of_sums[lane] * ADLER_LANES - lane * sums[lane];
        }
        sum %= ADLER_MODULUS;
        sum_of_sums %= ADLER_MODULUS;
    }
    while (size--) {
        sum += *bytes++;
        sum_of_sums += sum;
    }
    return (uint32_t)(sum_of_sums % ADLER_MODULUS << 16 | sum % ADLER_MODULUS);
}

/* ---- CRC-32 (ISO 3309) and CRC-64 (ECMA-182) ---- */

/* Divides the bytes by a polynomial whose bits are reversed, and returns the new remainder. */
static uint64_t divide_bytewise(uint64_t polynomial, uint64_t remainder, const uint8_t *bytes,
                                size_t size)
{
    /* The remainder of a sum is the sum of the remainders, so only single bits need dividing. */
    uint64_t remainders[256], of_bit = polynomial;
    remainders[0] = 0;
    for (unsigned bit = 128; bit > 0; bit /= 2) {
        for (unsigned higher = 0; higher < 256; higher += 2 * bit)
            remainders[higher + bit] = remainders[higher] ^ of_bit;
        of_bit = of_bit >> 1 ^ (of_bit & 1 ? polynomial : 0);
    }
    while (size--)
        remainder = remainder >> 8 ^ remainders[(remainder ^ *bytes++) & 0xff];
    return remainder;
}

/* x^300 + x^155 + x^117 + x^89 + 1 is a multiple of CRC-32's polynomial, and so is its eighth
 * power, which has the same five terms with bytes in place of bits. Adding a multiple leaves a CRC
 * as it is. So a byte can be cleared by adding it to the four bytes that lie these distances on,
 * which needs no table, and compilers do it with vectors. Only the last 300 bytes are then left to
 * divide. */
enum { FOLD_SPAN = 300, FOLD_BATCH = 1024, FOLD_LANES = 16 };

/* What the cleared bytes before `at` have added to it. */
SCI_INLINE uint8_t folded_into(const uint8_t *at)
{
    return at[155 - FOLD_SPAN] ^ at[117 - FOLD_SPAN] ^ at[89 - FOLD_SPAN] ^ at[-FOLD_SPAN];
}

enum { MAX_FOLDED_TAIL = FOLD_SPAN + FOLD_LANES };

/* Writes a short tail that has the remainder of the whole message, and returns its size.
 * It is not inlined, so that its buffer and the table of remainders share the stack. */
static SCI_NOINLINE size_t fold_message(uint32_t remainder, const uint8_t *restrict bytes,
                                        size_t size, uint8_t *restrict tail)
{
    /* The values that the last FOLD_SPAN bytes had when they were cleared, then the next batch. */
    uint8_t cleared[FOLD_SPAN + FOLD_BATCH] = {0}, *batch = cleared + FOLD_SPAN;
    /* The starting remainder is added to the first four bytes, by way of the longest distance. */
    sci_copy(cleared, &remainder, sizeof remainder);
    while (size >= MAX_FOLDED_TAIL) {
        size_t count = SCI_MIN(size - FOLD_SPAN, (size_t)FOLD_BATCH) / FOLD_LANES * FOLD_LANES;
        for (size_t i = 0; i < count; i++)
            batch[i] = bytes[i] ^ folded_into(batch + i);
        sci_move(cleared, cleared + count, FOLD_SPAN);
        bytes += count;
        size -= count;
    }
    sci_fill(batch, 0, size);
    for (size_t i = 0; i < size; i++)
        tail[i] = bytes[i] ^ folded_into(batch + i);
    return size;
}

uint32_t sci_crc32(uint32_t checksum, const uint8_t *bytes, size_t size)
{
    const uint32_t polynomial = 0xedb88320;
    if (size < MAX_FOLDED_TAIL)
        return ~(uint32_t)divide_bytewise(polynomial, ~checksum, bytes, size);
    uint8_t tail[MAX_FOLDED_TAIL];
    size_t tail_size = fold_message(~checksum, bytes, size, tail);
    return ~(uint32_t)divide_bytewise(polynomial, 0, tail, tail_size);
}

uint64_t sci_crc64(uint64_t checksum, const uint8_t *bytes, size_t size)
{
    return ~divide_bytewise(UINT64_C(0xc96c5795d7870f42), ~checksum, bytes, size);
}

/* ---- XXH64 (the xxHash specification) ---- */

#define PRIME64_1 UINT64_C(0x9e3779b185ebca87)
#define PRIME64_2 UINT64_C(0xc2b2ae3d27d4eb4f)
#define PRIME64_3 UINT64_C(0x165667b19e3779f9)
#define PRIME64_4 UINT64_C(0x85ebca77c2b2ae63)
#define PRIME64_5 UINT64_C(0x27d4eb2f165667c5)

static uint64_t rotate_left_64(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

static uint64_t xxh64_round(uint64_t accumulator, uint64_t lane)
{
    return rotate_left_64(accumulator + lane * PRIME64_2, 31) * PRIME64_1;
}

static void add_stripes(struct sci_xxh64 *restrict hash, const uint8_t *restrict bytes,
                        size_t count)
{
    uint64_t *accumulators = hash->accumulators;
    for (; count > 0; count--, bytes += sizeof hash->stripe) {
        accumulators[0] = xxh64_round(accumulators[0], sci_load_little_endian(bytes, 8));
        accumulators[1] = xxh64_round(accumulators[1], sci_load_little_endian(bytes + 8, 8));
        accumulators[2] = xxh64_round(accumulators[2], sci_load_little_endian(bytes + 16, 8));
        accumulators[3] = xxh64_round(accumulators[3], sci_load_little_endian(bytes + 24, 8));
    }
}

void sci_xxh64_add(struct sci_xxh64 *hash, const uint8_t *bytes, size_t size)
{
    const size_t stripe_bytes = sizeof hash->stripe;
    if (hash->size == 0)
        *hash =
            (struct sci_xxh64){.accumulators = {PRIME64_1 + PRIME64_2, PRIME64_2, 0, -PRIME64_1}};
    size_t held = hash->size % stripe_bytes, added = SCI_MIN(size, stripe_bytes - held);
    hash->size += size;
    sci_copy(hash->stripe + held, bytes, added);
    if (held + added < stripe_bytes)
        return;
    add_stripes(hash, hash->stripe, 1);
    add_stripes(hash, bytes + added, (size - added) / stripe_bytes);
    held = hash->size % stripe_bytes;
    sci_copy(hash->stripe, bytes + size - held, held);
}

uint64_t sci_xxh64_digest(const struct sci_xxh64 *hash)
{
    uint64_t digest = PRIME64_5;
    if (hash->size >= sizeof hash->stripe) {
        const uint64_t *accumulators = hash->accumulators;
        digest = rotate_left_64(accumulators[0], 1) + rotate_left_64(accumulators[1], 7) +
                 rotate_left_64(accumulators[2], 12) + rotate_left_64(accumulators[3], 18);
        for (size_t i = 0; i < SCI_COUNT(hash->accumulators); i++)
            digest = (digest ^ xxh64_round(0, accumulators[i])) * PRIME64_1 + PRIME64_4;
    }
    digest += hash->size;
    const uint8_t *at = hash->stripe, *end = at + hash->size % sizeof hash->stripe;
    for (; end - at >= 8; at += 8) {
        digest ^= xxh64_round(0, sci_load_little_endian(at, 8));
        digest = rotate_left_64(digest, 27) * PRIME64_1 + PRIME64_4;
    }
    for (; end - at >= 4; at += 4) {
        digest ^= sci_load_little_endian(at, 4) * PRIME64_1;
        digest = rotate_left_64(digest, 23) * PRIME64_2 + PRIME64_3;
    }
    for (; at < end; at++)
        digest = rotate_left_64(digest ^ *at * PRIME64_5, 11) * PRIME64_1;
    digest = (digest ^ digest >> 33) * PRIME64_2;
    digest = (digest ^ digest >> 29) * PRIME64_3;
    return digest ^ digest >> 32;
}

/* ---- SHA-256 (FIPS 180-4) ---- */

enum { SHA256_BLOCK_BYTES = 64 };

static uint32_t rotate_right_32(uint32_t value, unsigned bits)
{
    return value >> bits | value << (32 - bits);
}

static void add_sha256_block(uint32_t hash[8], const uint8_t *block)
{
    /* The fractional parts of the cube roots of the first primes. */
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2,
    };
    uint32_t schedule[64];
    for (size_t t = 0; t < 16; t++)
        schedule[t] = __builtin_bswap32((uint32_t)sci_load_little_endian(block + 4 * t, 4));
    for (size_t t = 16; t < 64; t++) {
        uint32_t x = schedule[t - 15], y = schedule[t - 2];
        uint32_t sigma0 = rotate_right_32(x, 7) ^ rotate_right_32(x, 18) ^ x >> 3;
        uint32_t sigma1 = rotate_right_32(y, 17) ^ rotate_right_32(y, 19) ^ y >> 10;
        schedule[t] = sigma1 + schedule[t - 7] + sigma0 + schedule[t - 16];
    }
    uint32_t a = hash[0], b = hash[1], c = hash[2], d = hash[3];
    uint32_t e = hash[4], f = hash[5], g = hash[6], h = hash[7];
    for (size_t t = 0; t < 64; t++) {
        uint32_t sum0 = rotate_right_32(a, 2) ^ rotate_right_32(a, 13) ^ rotate_right_32(a, 22);
        uint32_t sum1 = rotate_right_32(e, 6) ^ rotate_right_32(e, 11) ^ rotate_right_32(e, 25);
        uint32_t t1 = h + sum1 + ((e & f) ^ (~e & g)) + constants[t] + schedule[t];
        uint32_t t2 = sum0 + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + t1;
        d = c, c = b, b = a, a = t1 + t2;
    }
    hash[0] += a, hash[1] += b, hash[2] += c, hash[3] += d;
    hash[4] += e, hash[5] += f, hash[6] += g, hash[7] += h;
}

void sci_sha256(const uint8_t *bytes, size_t size, uint8_t digest[SCI_SHA256_BYTES])
{
    /* The fractional parts of the square roots of the first primes. */
    uint32_t hash[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                        0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    uint64_t bit_count = __builtin_bswap64((uint64_t)size * 8);
    for (; size >= SHA256_BLOCK_BYTES; size -= SHA256_BLOCK_BYTES, bytes += SHA256_BLOCK_BYTES)
        add_sha256_block(hash, bytes);

    uint8_t padded[2 * SHA256_BLOCK_BYTES] = {0};
    size_t padded_size = sci_align_up(size + 1 + sizeof bit_count, SHA256_BLOCK_BYTES);
    sci_copy(padded, bytes, size);
    padded[size] = 0x80;
    sci_copy(padded + padded_size - sizeof bit_count, &bit_count, sizeof bit_count);
    for (size_t at = 0; at < padded_size; at += SHA256_BLOCK_BYTES)
        add_sha256_block(hash, padded + at);
    for (size_t i = 0; i < SCI_SHA256_BYTES; i++)
        digest[i] = (uint8_t)(hash[i / 4] >> (24 - i % 4 * 8));
}
