// Code whose addresses other functions' debug data also claims.
// With ONLY_DEAD_CODE, it is a unit of which the linker keeps nothing.
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define TEN_TIMES(macro, p)                                                             \
    macro(p##0) macro(p##1) macro(p##2) macro(p##3) macro(p##4) macro(p##5) macro(p##6) \
        macro(p##7) macro(p##8) macro(p##9)

extern "C" void consume(int);

ALWAYS_INLINE void discarded_inner(int number)
{
    consume(number + 1);
    consume(number + 2);
}

// Each instance has a section of its own, which breaks up the unit's list of ranges.
template <int number> __attribute__((noinline, visibility("hidden"))) void discarded_instance()
{
    consume(number);
}

#define DISCARDED(number)                                          \
    template void discarded_instance<number>();                    \
    __attribute__((visibility("hidden"))) void DEAD_NAME(number)() \
    {                                                              \
        discarded_inner(number);                                   \
        discarded_instance<number>();                              \
    }
#define FIVE_DISCARDED(p) \
    DISCARDED(p##1) DISCARDED(p##2) DISCARDED(p##3) DISCARDED(p##4) DISCARDED(p##5)

#ifdef ONLY_DEAD_CODE
#define DEAD_NAME(number) discarded_with_unit_##number
#else
#define DEAD_NAME(number) discarded_##number
#endif
TEN_TIMES(FIVE_DISCARDED, 1)
TEN_TIMES(FIVE_DISCARDED, 2)
TEN_TIMES(FIVE_DISCARDED, 3)

#ifndef ONLY_DEAD_CODE
ALWAYS_INLINE void live_inner(int number)
{
    consume(number * 3); /* LIVE */
}

extern "C" __attribute__((section(".text.live"))) int live(int number)
{
    live_inner(number);
    live_inner(number + 1);
    live_inner(number + 2);
    return number;
}

// The linker folds these two into one.
extern "C" __attribute__((section(".text.twin_1"), visibility("protected"))) int first_twin()
{
    consume(7); /* FIRST TWIN */
    return 1;
}

extern "C" __attribute__((section(".text.twin_2"), visibility("protected"))) int second_twin()
{
    consume(7);
    return 1;
}
#endif
