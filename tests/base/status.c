/* The words for statuses. */
#include <sancommon/status.h>

#include <criterion/criterion.h>
#include <string.h>

TestSuite(status, .timeout = 120);

Test(status, has_its_own_text_for_each_value)
{
    const sc_status past_last = SC_NOT_FROZEN + 1;
    cr_assert_str_eq(sc_status_text(past_last), "unknown status");
    for (sc_status status = SC_OK; status < past_last; status++)
        for (sc_status later = status + 1; later <= past_last; later++)
            cr_assert(strcmp(sc_status_text(status), sc_status_text(later)) != 0, "%d and %d",
                      status, later);
}
