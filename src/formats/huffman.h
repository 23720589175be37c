/* The prefix codes of a DEFLATE block (RFC 1951, section 3.2), as tables to decode with. */
#ifndef SCI_FORMATS_HUFFMAN_H
#define SCI_FORMATS_HUFFMAN_H

#include "base/base.h"

enum {
    SCI_HUFFMAN_MAX_BITS = 15,
    SCI_HUFFMAN_MAX_SYMBOLS = 288,
    SCI_HUFFMAN_MAX_TABLE_BITS = 11,
};

enum sci_alphabet { SCI_LITERALS_AND_LENGTHS, SCI_DISTANCES, SCI_CODE_LENGTHS };

/* All that one code says. Bits 0 to 5 count the code's bits together with the extra bits that
 * follow it, so that one shift consumes both. Bits 8 to 13 count the code's alone. Bits 16 and up
 * hold the value to which the extra bits are added. An entry with no flag is no valid code. */
typedef uint32_t sci_huffman_entry;
enum { SCI_HUFFMAN_LITERAL = 1 << 6, SCI_HUFFMAN_NUMBER = 1 << 7, SCI_HUFFMAN_END = 1 << 14 };

struct sci_huffman {
    /* Indexed by the next bits of input. Holds 0 where the code is longer than the index. */
    sci_huffman_entry table[1 << SCI_HUFFMAN_MAX_TABLE_BITS];
    /* Every code, shortest first, and how many there are of each length. */
    sci_huffman_entry in_order[SCI_HUFFMAN_MAX_SYMBOLS];
    uint16_t counts[SCI_HUFFMAN_MAX_BITS + 1];
};

static inline unsigned sci_huffman_table_bits(enum sci_alphabet alphabet)
{
    return alphabet == SCI_LITERALS_AND_LENGTHS ? SCI_HUFFMAN_MAX_TABLE_BITS : 9;
}

/* Takes each symbol's code length, at most 15. Returns false if no prefix code has them. */
bool sci_huffman_build(struct sci_huffman *code, enum sci_alphabet alphabet, const uint8_t *lengths,
                       unsigned symbol_count);

/* Decodes a code of any length from the low end of `bits`, without the table. */
sci_huffman_entry sci_huffman_search(const struct sci_huffman *code, uint64_t bits);

#endif
