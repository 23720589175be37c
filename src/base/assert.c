/* Ends the process at a failed assertion. It uses no writer or lock, since either may be what
 * failed. */
#include "base/assert.h"

#include "base/bytes.h"
#include "platform/os.h"

void sci_assertion_failed(const char *message)
{
    static const char heading[] = "sancommon: assertion failed: ";
    sci_os_write(SCI_STDERR, heading, sizeof heading - 1);
    sci_os_write(SCI_STDERR, message, sci_string_length(message));
    sci_os_abort();
}
