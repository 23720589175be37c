/* Lets Criterion run under ThreadSanitizer. Its sandbox, BoxFort, picks an arena's address as
 * 0x200000000000 + (rand_r() & 0x3fffff) * 2^24, which is mostly outside the range that the
 * sanitizer leaves to programs. These values fall inside it. */
#include "platform/os.h"

#include <stdlib.h>

#ifdef SCI_INSTRUMENTED
int rand_r(unsigned *seed)
{
    static _Atomic unsigned calls;
    (void)seed;
    return (int)(0x350000 + calls++);
}
#endif
