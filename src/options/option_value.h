/* One option's value: reading it, and saying what it may be. */
#ifndef SCI_OPTIONS_OPTION_VALUE_H
#define SCI_OPTIONS_OPTION_VALUE_H

#include "options/text.h"

#include <sancommon/options.h>

/* Returns whether the option takes `value`. If it does and `store` is true, sets it. */
bool sci_option_read(const sc_option *option, struct sci_text value, bool store);

void sci_out_option_value(struct sci_out *out, const sc_option *option);
void sci_out_option_range(struct sci_out *out, const sc_option *option);

#endif
