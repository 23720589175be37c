// Gives the plugin a second unit, with C++ names.
#include <stdint.h>

namespace shapes
{
template <typename Number> struct Box {
    __attribute__((noinline)) static uintptr_t return_address(volatile Number *counter)
    {
        *counter = 1;
        return reinterpret_cast<uintptr_t>(__builtin_return_address(0));
    }

    __attribute__((always_inline)) uintptr_t measure(Number)
    {
        uintptr_t address = return_address(&side); /* MEASURE */
        side = 2;
        return address;
    }

    volatile Number side;
};

static __attribute__((noinline, used)) int count()
{
    return 3;
}
} // namespace shapes

extern "C" uintptr_t measure_box()
{
    return shapes::Box<long>().measure(3);
}
