/* What the options and the end of the process need of a log. */
#ifndef SCI_OUTPUT_LOG_H
#define SCI_OUTPUT_LOG_H

#include <sancommon/log.h>

/* Keeps hold of stderr, or of stdout if the log asks for it, as it was at the first such call. */
void sci_log_keep_stream(sc_log *log);

/* The first makes every log give up its duplicate of a pipe or socket. The second, for when the
 * exit begins, takes one again if the program still has that stream. */
void sci_logs_let_go_of_pipes(void);
void sci_logs_hold_pipes(void);

#endif
