/* The library's version. The changelog gives the upgrade steps between versions. */
#ifndef SANCOMMON_VERSION_H
#define SANCOMMON_VERSION_H

#define SC_VERSION_MAJOR 0
#define SC_VERSION_MINOR 2
#define SC_VERSION_PATCH 0
#define SC_VERSION_STRING "0.2.0"

/* For comparisons: #if SC_VERSION >= SC_MAKE_VERSION(0, 1, 0) */
#define SC_MAKE_VERSION(major, minor, patch) (1000000L * (major) + 1000L * (minor) + (patch))
#define SC_VERSION SC_MAKE_VERSION(SC_VERSION_MAJOR, SC_VERSION_MINOR, SC_VERSION_PATCH)

#endif
