/* Decodes the chunks of LZMA2, the compression inside xz files. */
#ifndef SCI_FORMATS_LZMA2_H
#define SCI_FORMATS_LZMA2_H

#include "formats/stream.h"

enum {
    SCI_LZMA_STATES = 12,
    SCI_LZMA_POS_STATES = 16,
    SCI_LZMA_MAX_LITERAL_CONTEXT_BITS = 4,
    SCI_LZMA2_MAX_PACKED_BYTES = 64 * 1024,
};

/* The chance that a bit is 0, out of 2048. */
typedef uint16_t sci_probability;

struct sci_lzma_length_model {
    sci_probability choice, choice2;
    sci_probability low[SCI_LZMA_POS_STATES][8], mid[SCI_LZMA_POS_STATES][8], high[256];
};

struct sci_lzma_model {
    sci_probability is_match[SCI_LZMA_STATES][SCI_LZMA_POS_STATES];
    sci_probability is_rep[SCI_LZMA_STATES];
    sci_probability is_rep_g0[SCI_LZMA_STATES], is_rep_g1[SCI_LZMA_STATES],
        is_rep_g2[SCI_LZMA_STATES];
    sci_probability is_rep0_long[SCI_LZMA_STATES][SCI_LZMA_POS_STATES];
    sci_probability pos_slot[4][64], pos_special[115], align[16];
    struct sci_lzma_length_model match_length, rep_length;
    sci_probability literals[1 << SCI_LZMA_MAX_LITERAL_CONTEXT_BITS][0x300];
};

struct sci_lzma2_decoder {
    /* The literal context bits, literal position bits and position bits. */
    unsigned lc, lp, pb;
    unsigned state;
    uint32_t reps[4]; /* The last four distances, each less 1. */
    union {
        struct sci_lzma_model model;
        sci_probability probabilities[sizeof(struct sci_lzma_model) / sizeof(sci_probability)];
    };
    /* One packet takes under 32 bytes, and a run past the input is noticed after the packet. */
    uint8_t input[SCI_LZMA2_MAX_PACKED_BYTES + 32];
};

/* Decodes the chunks at *offset, and moves that past their end marker. On entry *size is the room
 * in `out`, and on return the size of the output. With no decoder, it only measures. */
bool sci_lzma2_expand(struct sci_lzma2_decoder *decoder, const struct sci_compressed *stream,
                      uint64_t *offset, uint8_t *out, size_t *size);

#endif
