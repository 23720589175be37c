/* A plugin whose own copy of the library installs the macOS port's thread hook. */
#include <sancommon/mutex.h>

void use_plugin(void)
{
    sc_assert_no_locks_held();
}
