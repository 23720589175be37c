/* What Linux adds to sci_os_write. */
#ifndef SCI_PLATFORM_LINUX_WRITE_H
#define SCI_PLATFORM_LINUX_WRITE_H

#include <stdint.h>

/* From now on a write fails if its reader makes no room for so long. */
void sci_os_limit_write_waits(uint32_t seconds);

#endif
