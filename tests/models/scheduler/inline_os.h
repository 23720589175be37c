/* Comes before each instrumented source, to replace the inline part of the platform interface. */
#ifndef MODELS_INLINE_OS_H
#define MODELS_INLINE_OS_H

#include "platform/cpu.h"
#include "platform/os.h"

bool model_has_tls(void);
struct sci_thread *model_tls_get(void);
void model_tls_set(struct sci_thread *thread);

#undef SCI_TLS
#define SCI_TLS model_has_tls()
#define sci_tls_get model_tls_get
#define sci_tls_set model_tls_set
#define sci_cpu_relax() ((void)0)

#endif
