/* Checks of the library's own preconditions and invariants. They are on in test builds. */
#ifndef SCI_BASE_ASSERT_H
#define SCI_BASE_ASSERT_H

#include "base/base.h"

#ifndef SCI_ASSERTIONS
#define SCI_ASSERTIONS 0
#endif

/* The condition is compiled in every build, but evaluated only in test builds. Never assert
 * anything about a user's input: that gets a status. */
#define SCI_ASSERT(condition)                                                            \
    (SCI_ASSERTIONS && !(condition)                                                      \
         ? sci_assertion_failed(__FILE__ ":" SCI_TEXT_OF(__LINE__) ": " #condition "\n") \
         : (void)0)

_Noreturn void sci_assertion_failed(const char *message);

#endif
