/* Reports from a process that is still running: on a signal, and at an interval. They serve
 * servers, and programs whose end cannot be seen. Needs a dynamically linked libc, and
 * SC_DEFINE_SIGNAL_WRAPPERS or SC_DEFINE_END_WRAPPERS.
 *
 *     static sc_dumps dumps;
 *     static const sc_option list[] = {SC_OPTION_DUMPS(&dumps)};
 *     sc_dumps_start(&dumps, report);    // In a constructor, once the options are loaded.
 */
#ifndef SANCOMMON_DUMP_H
#define SANCOMMON_DUMP_H

#include "options.h"

SC_BEGIN_DECLS

/* When a user wants dumps. Zeroed, it asks for none. */
typedef struct sc_dumps {
    char signal[16];      /* Such as "USR2", "SIGUSR2" or "12", in any case. */
    uint64_t interval_ms; /* From the end of one dump to the start of the next. */
} sc_dumps;

/* Two entries for a list of options: dump_signal and dump_interval_ms. */
#define SC_OPTION_DUMPS(dumps)                                                                   \
    SC_OPTION_TEXT("dump_signal", (dumps)->signal, "Also report at this signal, such as USR2."), \
        SC_OPTION_NUMBER("dump_interval_ms", &(dumps)->interval_ms, 0, UINT32_MAX,               \
                         "Also report this often. 0 means never.")

/* Runs inside the report gate, on a thread of its own, while the program's threads go on. */
typedef void sc_dump_hook(void);

/* If `dumps` asks for any, starts a thread that calls `hook` for each, here and in each child that
 * fork makes. The thread does not keep the process alive, and starts no dump once the hook of
 * sc_at_end has begun. If the program has a handler for the signal, that still runs.
 *
 * Threads: Call it from a constructor. It calls pthread_create, which may call malloc.
 * Signals: Not for a handler.
 * Failure: SC_INVALID_ARGUMENT for a signal that cannot serve, and SC_NO_MEMORY if there can be no
 *          thread. It explains both on stderr. SC_ALREADY_STARTED. Else as sc_signal_share. */
sc_status sc_dumps_start(const sc_dumps *dumps, sc_dump_hook *hook);

SC_END_DECLS

#endif
