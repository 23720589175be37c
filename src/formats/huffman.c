/* Builds decoding tables from code lengths. */
#include "formats/huffman.h"

#include "base/bytes.h"

enum { END_OF_BLOCK_SYMBOL = 256, LONGEST_MATCH_SYMBOL = 285, DISTANCE_SYMBOL_COUNT = 30 };

/* Lengths and distances both count in groups of 2^group_bits symbols. The first two groups take no
 * extra bits, and each later one takes one more than the last. */
static sci_huffman_entry grouped_number(unsigned index, unsigned group_bits, unsigned least)
{
    unsigned group = index >> group_bits;
    unsigned extra_bits = group ? group - 1 : 0;
    unsigned value = (index - (extra_bits << group_bits)) << extra_bits;
    return (least + value) << 16 | SCI_HUFFMAN_NUMBER | extra_bits;
}

static sci_huffman_entry meaning_of_symbol(enum sci_alphabet alphabet, unsigned symbol)
{
    if (alphabet == SCI_DISTANCES)
        return symbol < DISTANCE_SYMBOL_COUNT ? grouped_number(symbol, 1, 1) : 0;
    if (symbol < END_OF_BLOCK_SYMBOL)
        return symbol << 16 | SCI_HUFFMAN_LITERAL;
    if (symbol == END_OF_BLOCK_SYMBOL)
        return SCI_HUFFMAN_END;
    if (symbol < LONGEST_MATCH_SYMBOL)
        return grouped_number(symbol - END_OF_BLOCK_SYMBOL - 1, 2, 3);
    return symbol == LONGEST_MATCH_SYMBOL ? 258 << 16 | SCI_HUFFMAN_NUMBER : 0;
}

/* Codes arrive highest bit first, so they index the table reversed. This adds one to such a code.
 */
static unsigned next_reversed_code(unsigned code, unsigned length)
{
    unsigned zeros = ~code & ((1u << length) - 1);
    if (!zeros)
        return 0;
    unsigned highest_zero = 1u << (31 - __builtin_clz(zeros));
    return (code & (highest_zero - 1)) | highest_zero;
}

/* Doubling the table for each length copies the shorter codes to every index that they start. */
static void fill_huffman_table(struct sci_huffman *code, unsigned table_bits)
{
    const sci_huffman_entry *entry = code->in_order;
    unsigned reversed = 0;
    code->table[0] = 0;
    for (unsigned length = 1; length <= table_bits; length++) {
        size_t half = (size_t)1 << (length - 1);
        sci_copy(code->table + half, code->table, half * sizeof *code->table);
        for (unsigned left = code->counts[length]; left > 0; left--) {
            code->table[reversed] = *entry++;
            reversed = next_reversed_code(reversed, length);
        }
    }
}

bool sci_huffman_build(struct sci_huffman *code, enum sci_alphabet alphabet, const uint8_t *lengths,
                       unsigned symbol_count)
{
    sci_fill(code->counts, 0, sizeof code->counts);
    for (unsigned symbol = 0; symbol < symbol_count; symbol++)
        code->counts[lengths[symbol]]++;

    unsigned next[SCI_HUFFMAN_MAX_BITS + 1];
    unsigned free_codes = 1, total = 0;
    for (unsigned length = 1; length <= SCI_HUFFMAN_MAX_BITS; length++) {
        if (code->counts[length] > 2 * free_codes)
            return false;
        free_codes = 2 * free_codes - code->counts[length];
        next[length] = total;
        total += code->counts[length];
    }
    for (unsigned symbol = 0; symbol < symbol_count; symbol++) {
        unsigned length = lengths[symbol];
        if (length)
            code->in_order[next[length]++] =
                meaning_of_symbol(alphabet, symbol) + (length << 8) + length;
    }
    fill_huffman_table(code, sci_huffman_table_bits(alphabet));
    return true;
}

sci_huffman_entry sci_huffman_search(const struct sci_huffman *code, uint64_t bits)
{
    const sci_huffman_entry *of_length = code->in_order;
    unsigned rank = 0; /* Among the codes and unfinished codes of this length. */
    for (unsigned length = 1; length <= SCI_HUFFMAN_MAX_BITS; length++, bits >>= 1) {
        rank = rank << 1 | (bits & 1);
        if (rank < code->counts[length])
            return of_length[rank];
        rank -= code->counts[length];
        of_length += code->counts[length];
    }
    return 0;
}
