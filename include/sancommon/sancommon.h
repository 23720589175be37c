/* Every public header. */
#ifndef SANCOMMON_SANCOMMON_H
#define SANCOMMON_SANCOMMON_H

#include "address_map.h"
#include "array.h"
#include "check.h"
#include "guard.h"
#include "heap_profile.h"
#include "jit.h"
#include "log.h"
#include "mutex.h"
#include "options.h"
#include "pool.h"
#include "process.h"
#include "profile.h"
#include "real.h"
#include "report.h"
#include "stackdepot.h"
#include "status.h"
#include "suppressions.h"
#include "symbolize.h"
#include "thread_registry.h"
#include "unwind.h"
#include "version.h"
#include "writer.h"

#if __STDC_HOSTED__
#include "crash.h"
#include "dump.h"
#include "exit.h"
#include "guarded_heap.h"
#include "hooks.h"
#include "leaks.h"
#include "sampling.h"
#include "signal_wrapper.h"
#include "thread_wrapper.h"
#include "world.h"
#endif

#endif
