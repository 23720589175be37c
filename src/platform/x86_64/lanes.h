/* Lanes in AVX2 registers, and the check that the CPU and the OS allow them.
 * It uses the compilers' vector types, since <immintrin.h> can pull in libc's headers. */
#ifndef SCI_PLATFORM_X86_64_LANES_H
#define SCI_PLATFORM_X86_64_LANES_H

#define SCI_VECTOR_CODE __attribute__((target("avx2")))

/* Four lanes. The alignment and aliasing rule let one be loaded from any array of frames. */
typedef uint64_t sci_avx2_lanes __attribute__((vector_size(32), aligned(8), may_alias));
/* The same bits, as the builtins want them. */
typedef long long sci_avx2_operand __attribute__((vector_size(32)));
typedef int32_t sci_avx2_halves __attribute__((vector_size(32)));

SCI_VECTOR_CODE static inline sci_avx2_lanes sci_avx2_stir(sci_avx2_lanes lanes,
                                                           sci_avx2_lanes multipliers)
{
    enum { SWAP_NEIGHBOURS = 0xb1 };
    sci_avx2_halves halves = (sci_avx2_halves)lanes;
    return (sci_avx2_lanes)__builtin_ia32_pmuludq256(halves, (sci_avx2_halves)multipliers) +
           (sci_avx2_lanes)__builtin_ia32_pshufd256(halves, SWAP_NEIGHBOURS);
}

SCI_VECTOR_CODE static inline uint64_t sci_vector_hash(const uintptr_t *pcs, size_t count)
{
    static const uint64_t multipliers[SCI_LANE_COUNT] = SCI_LANE_MULTIPLIERS;
    const sci_avx2_lanes *by = (const sci_avx2_lanes *)multipliers;
    const sci_avx2_lanes *row = (const sci_avx2_lanes *)pcs;
    /* Hides the constants, or gcc keeps a copy of each for each type that it is cast to. */
    __asm__("" : "+r"(by));
    sci_avx2_lanes left = sci_avx2_stir(row[0], by[0]);
    sci_avx2_lanes right = sci_avx2_stir(row[1], by[1]);
    for (size_t next = sci_second_row(count); next < count; next += SCI_LANE_COUNT) {
        row = (const sci_avx2_lanes *)(pcs + next);
        left = sci_avx2_stir(left ^ row[0], by[0]);
        right = sci_avx2_stir(right ^ row[1], by[1]);
    }
    sci_avx2_lanes sums = sci_avx2_stir(left, by[0]) + sci_avx2_stir(right, by[1]);
    typedef uint64_t two_lanes __attribute__((vector_size(16)));
    two_lanes pair = (two_lanes){sums[0], sums[1]} +
                     (two_lanes)__builtin_ia32_extract128i256((sci_avx2_operand)sums, 1);
    return (pair + (two_lanes){pair[1], pair[0]})[0];
}

SCI_VECTOR_CODE static inline bool sci_vector_equal(const uintptr_t *a, const uintptr_t *b,
                                                    size_t count)
{
    const sci_avx2_lanes *row_a = (const sci_avx2_lanes *)a, *row_b = (const sci_avx2_lanes *)b;
    sci_avx2_lanes difference = (row_a[0] ^ row_b[0]) | (row_a[1] ^ row_b[1]);
    for (size_t next = sci_second_row(count); next < count; next += SCI_LANE_COUNT) {
        row_a = (const sci_avx2_lanes *)(a + next);
        row_b = (const sci_avx2_lanes *)(b + next);
        difference |= (row_a[0] ^ row_b[0]) | (row_a[1] ^ row_b[1]);
    }
    return __builtin_ia32_ptestz256((sci_avx2_operand)difference, (sci_avx2_operand)difference);
}

struct sci_cpuid_leaf {
    uint32_t eax, ebx, ecx, edx;
};

static inline struct sci_cpuid_leaf sci_cpuid(uint32_t number)
{
    struct sci_cpuid_leaf leaf;
    __asm__ volatile("cpuid"
                     : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx)
                     : "a"(number), "c"(0));
    return leaf;
}

static inline bool sci_cpu_has_vectors(void)
{
    enum { OSXSAVE_AND_AVX = 3 << 27, XMM_AND_YMM_SAVED = 3 << 1, HAS_AVX2 = 1 << 5 };
    if (sci_cpuid(0).eax < 7 || (sci_cpuid(1).ecx & OSXSAVE_AND_AVX) != OSXSAVE_AND_AVX)
        return false;
    uint32_t saved_by_os;
    __asm__ volatile("xgetbv" : "=a"(saved_by_os) : "c"(0) : "edx");
    return (saved_by_os & XMM_AND_YMM_SAVED) == XMM_AND_YMM_SAVED && (sci_cpuid(7).ebx & HAS_AVX2);
}

#endif
