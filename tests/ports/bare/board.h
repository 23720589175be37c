/* What the test board shows to the tests. */
#ifndef TESTS_PORTS_BARE_BOARD_H
#define TESTS_PORTS_BARE_BOARD_H

enum { BOARD_MEMORY_BYTES = 64 << 20 };

/* Terminated. What does not fit is refused. */
extern char board_console[1 << 16];

#endif
