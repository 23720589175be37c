/* Changes to files and writes, for a process that is about to end. Neither is undone. */
#ifndef SCI_PLATFORM_LINUX_LAST_REPORT_H
#define SCI_PLATFORM_LINUX_LAST_REPORT_H

#include <stdint.h>

/* From now on a write fails if its reader makes no room for so long. */
void sci_os_limit_write_waits(uint32_t seconds);

/* From now on an open that finds no free descriptor lifts the soft limit on them, unless that is 0,
 * which means a sandbox. */
void sci_os_allow_more_descriptors(void);

#endif
