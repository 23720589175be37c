/* Serves sancommon.hpp in unoptimized code, where nothing is inlined. To name the user's line, a
 * call must look past its wrapper's frame, and past those of a standard lock guard.
 *
 * Such code keeps a frame pointer, which points to its caller's and to its return address. */
#include "base/bytes.h"
#include "mutex/mutex.h"
#include "platform/cpu.h"

enum { CONSTRUCTOR_FRAME_WORDS = 6, GUARD_FRAME_WORDS = 16 };

/* True if the next frame pointer is at most so many words up. With -fomit-frame-pointer, the word
 * that should hold it may be anything. */
static bool next_frame_is_within(uintptr_t frame, size_t words)
{
    uintptr_t distance = sci_peek(frame) - frame;
    return distance > 0 && distance <= words * sizeof frame && distance % sizeof frame == 0;
}

static bool path_has_part(const char *path, const char *part)
{
    while (*path && !sci_string_starts_with(path, part))
        path++;
    return *path;
}

/* True for the members through which unique_lock's constructors and destructor may act. */
static bool is_locking_member(const char *function)
{
    return sci_string_equals(function, "lock") || sci_string_equals(function, "try_lock") ||
           sci_string_equals(function, "unlock");
}

/* `file` is NULL, or lies in the first frame. */
static uintptr_t place_outside_wrappers(const char *const *file, const char *function, bool shared,
                                        uintptr_t frame)
{
    bool locals_lie_above = (uintptr_t)file > frame;
    if (file && path_has_part(*file, "/include/c++/") &&
        next_frame_is_within(frame, GUARD_FRAME_WORDS)) {
        frame = sci_peek(frame);
        /* libstdc++'s unique_lock has two frames, and its shared_lock one. */
        if (!shared && is_locking_member(function) &&
            next_frame_is_within(frame, CONSTRUCTOR_FRAME_WORDS) &&
            (!locals_lie_above || next_frame_is_within(sci_peek(frame), CONSTRUCTOR_FRAME_WORDS)))
            frame = sci_peek(frame);
    }
    return sci_cpu_strip_signature(sci_peek(frame + sizeof frame));
}

bool sc_internal_mutex_call(sc_mutex *mutex, sc_internal_mutex_action action,
                            const char *const *file, const char *function, const void *frame)
{
    bool shared = action == SC_INTERNAL_READ_LOCK || action == SC_INTERNAL_TRY_READ_LOCK ||
                  action == SC_INTERNAL_READ_UNLOCK;
    uintptr_t place = place_outside_wrappers(file, function, shared, (uintptr_t)frame);
    bool waits = action == SC_INTERNAL_LOCK || action == SC_INTERNAL_READ_LOCK;
    if (action != SC_INTERNAL_UNLOCK && action != SC_INTERNAL_READ_UNLOCK)
        return sci_mutex_lock_at(mutex, shared, waits, place);
    sci_mutex_unlock_at(mutex, shared, place);
    return true;
}
