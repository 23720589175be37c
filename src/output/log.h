/* What the options need of a log. */
#ifndef SCI_OUTPUT_LOG_H
#define SCI_OUTPUT_LOG_H

#include <sancommon/log.h>

/* Keeps hold of stderr, or of stdout if the log asks for it. Only the first call does anything. */
void sci_log_keep_stream(sc_log *log);

#endif
