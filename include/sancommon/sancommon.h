/* Every public header. */
#ifndef SANCOMMON_SANCOMMON_H
#define SANCOMMON_SANCOMMON_H

#include "check.h"
#include "mutex.h"
#include "process.h"
#include "status.h"
#include "writer.h"

#endif
