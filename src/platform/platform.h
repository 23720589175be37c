/* The seam: everything that the library asks of the OS and the CPU.
 * The build picks the files behind it. Every function here keeps errno, never calls malloc, is no
 * cancellation point, and is safe in a signal handler unless it says otherwise. */
#ifndef SCI_PLATFORM_H
#define SCI_PLATFORM_H

#include "platform/seam/core.h"
#include "platform/seam/files.h"
#include "platform/seam/identity.h"
#include "platform/seam/inline.h"
#include "platform/seam/lanes.h"
#include "platform/seam/loader.h"
#include "platform/seam/memory.h"
#include "platform/seam/runtime.h"
#include "platform/seam/threads.h"

#endif
