/* Tells ThreadSanitizer of orderings, for as long as it knows the calling thread. */
#include "platform/os.h"

#include <pthread.h>

/* ThreadSanitizer makes the process's first pthread key. Its value is NULL on the main thread, and
 * on any other once the detector has forgotten that thread. */
static bool race_detector_knows_thread(void)
{
    return pthread_getspecific(0) || sci_os_thread_id() == sci_os_process_id();
}

void sci_os_tell_of_acquire(void *address)
{
    if (race_detector_knows_thread())
        __tsan_acquire(address);
}

void sci_os_tell_of_release(void *address)
{
    if (race_detector_knows_thread())
        __tsan_release(address);
}
