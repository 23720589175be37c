/* Thread ids in child processes. Only Linux needs more for this than sci_os_thread_id. */
#ifndef SCI_PLATFORM_SEAM_IDENTITY_H
#define SCI_PLATFORM_SEAM_IDENTITY_H

#include "platform/seam/core.h"

/* sci_os_lasting_thread_id is the caller's id, or in a vfork child that of the thread which made
 * the child, and whose memory it uses.
 *
 * sci_os_forker_id is for any thread of a process other than the one in which the thread `old_id`
 * began a fork. It returns that thread's id here, or 0 if this is some other thread's vfork child.
 */
#if SCI_HOSTED && defined(__linux__)
sci_os_id sci_os_lasting_thread_id(void);
sci_os_id sci_os_forker_id(sci_os_id old_id);
#else
static inline sci_os_id sci_os_lasting_thread_id(void)
{
    return sci_os_thread_id();
}

static inline sci_os_id sci_os_forker_id(sci_os_id old_id)
{
    (void)old_id;
    return sci_os_thread_id();
}
#endif

#endif
