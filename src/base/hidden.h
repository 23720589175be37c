/* The build puts this before each file that includes nothing of libc's. -fvisibility=hidden covers
 * only definitions, so without it each call to another file would be sized to go through the GOT.
 */
#pragma GCC visibility push(hidden)
