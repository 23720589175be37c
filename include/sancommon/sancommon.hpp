/* The library for C++17: a mutex for the standard lock guards, and scopes for the calls that come
 * in pairs. It needs neither exceptions nor the C++ library. Each member has the contract of the C
 * call that it names. See docs/cxx.md. */
#ifndef SANCOMMON_SANCOMMON_HPP
#define SANCOMMON_SANCOMMON_HPP

#include "sancommon.h"

/* A violation names the user's line. When optimizing, a member vanishes into its caller. Otherwise
 * it hands the library its frame, and the file and function that called it, which may be the C++
 * library's. */
#ifdef __OPTIMIZE__
#define SC_INTERNAL_WRAPPER __attribute__((__always_inline__))
#define SC_INTERNAL_CALL(call, action, mutex, file, function) \
    ((void)(file), (void)(function), call(mutex))
#else
#define SC_INTERNAL_WRAPPER __attribute__((__noinline__))
#define SC_INTERNAL_CALL(call, action, mutex, file, function) \
    sc_internal_mutex_call(mutex, SC_INTERNAL_##action, file, function, __builtin_frame_address(0))
#endif
#define SC_INTERNAL_CALL_SITE \
    const char *file = __builtin_FILE(), const char *function = __builtin_FUNCTION()

namespace sc
{

/* An sc_mutex, which the C calls take too. A static one needs no constructor to run. */
class SC_INTERNAL_ANALYSIS(capability("mutex")) Mutex : public sc_mutex
{
  public:
    constexpr Mutex(sc_lock_table &order, unsigned lock_type) noexcept
        : sc_mutex SC_MUTEX(&order, lock_type)
    {
    }
    Mutex(const Mutex &) = delete;
    Mutex &operator=(const Mutex &) = delete;

    SC_INTERNAL_WRAPPER void lock(SC_INTERNAL_CALL_SITE) SC_ACQUIRES() SC_NO_LOCK_ANALYSIS
    {
        SC_INTERNAL_CALL(sc_mutex_lock, LOCK, this, &file, function);
    }
    SC_INTERNAL_WRAPPER bool try_lock(SC_INTERNAL_CALL_SITE)
        SC_INTERNAL_ANALYSIS(try_acquire_capability(true)) SC_NO_LOCK_ANALYSIS
    {
        return SC_INTERNAL_CALL(sc_mutex_try_lock, TRY_LOCK, this, &file, function);
    }
    SC_INTERNAL_WRAPPER void unlock(SC_INTERNAL_CALL_SITE) SC_RELEASES() SC_NO_LOCK_ANALYSIS
    {
        SC_INTERNAL_CALL(sc_mutex_unlock, UNLOCK, this, &file, function);
    }

    SC_INTERNAL_WRAPPER void lock_shared(SC_INTERNAL_CALL_SITE)
        SC_ACQUIRES_SHARED() SC_NO_LOCK_ANALYSIS
    {
        SC_INTERNAL_CALL(sc_mutex_read_lock, READ_LOCK, this, &file, function);
    }
    SC_INTERNAL_WRAPPER bool try_lock_shared(SC_INTERNAL_CALL_SITE)
        SC_INTERNAL_ANALYSIS(try_acquire_shared_capability(true)) SC_NO_LOCK_ANALYSIS
    {
        return SC_INTERNAL_CALL(sc_mutex_try_read_lock, TRY_READ_LOCK, this, &file, function);
    }
    SC_INTERNAL_WRAPPER void unlock_shared(SC_INTERNAL_CALL_SITE)
        SC_RELEASES_SHARED() SC_NO_LOCK_ANALYSIS
    {
        SC_INTERNAL_CALL(sc_mutex_read_unlock, READ_UNLOCK, this, &file, function);
    }
};

/* The base of the scopes below, none of which can be copied. */
class Scope
{
  public:
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;

  protected:
    Scope() = default;
    ~Scope() = default;
};

/* Holds a mutex alone. */
class SC_INTERNAL_ANALYSIS(scoped_lockable) Lock : Scope
{
  public:
    SC_INTERNAL_WRAPPER explicit Lock(sc_mutex &mutex) SC_ACQUIRES(mutex) SC_NO_LOCK_ANALYSIS
        : held(mutex)
    {
        SC_INTERNAL_CALL(sc_mutex_lock, LOCK, &held, nullptr, nullptr);
    }
    SC_INTERNAL_WRAPPER ~Lock() SC_RELEASES() SC_NO_LOCK_ANALYSIS
    {
        SC_INTERNAL_CALL(sc_mutex_unlock, UNLOCK, &held, nullptr, nullptr);
    }

  private:
    sc_mutex &held;
};

/* Holds a mutex along with other readers. */
class SC_INTERNAL_ANALYSIS(scoped_lockable) ReadLock : Scope
{
  public:
    SC_INTERNAL_WRAPPER explicit ReadLock(sc_mutex &mutex)
        SC_ACQUIRES_SHARED(mutex) SC_NO_LOCK_ANALYSIS : held(mutex)
    {
        SC_INTERNAL_CALL(sc_mutex_read_lock, READ_LOCK, &held, nullptr, nullptr);
    }
    SC_INTERNAL_WRAPPER ~ReadLock() SC_RELEASES() SC_NO_LOCK_ANALYSIS
    {
        SC_INTERNAL_CALL(sc_mutex_read_unlock, READ_UNLOCK, &held, nullptr, nullptr);
    }

  private:
    sc_mutex &held;
};

/* Makes one report of all that the thread prints: sc_report_begin and sc_report_end. */
class Report : Scope
{
  public:
    Report()
    {
        sc_report_begin();
    }
    ~Report()
    {
        sc_report_end();
    }
};

/* Holds a registry's set of threads still. It is false if sc_registry_freeze failed. */
class Freeze : Scope
{
  public:
    explicit Freeze(sc_registry &registry) : frozen(registry), result(sc_registry_freeze(&registry))
    {
    }
    ~Freeze()
    {
        if (result == SC_OK)
            sc_registry_thaw(&frozen);
    }
    explicit operator bool() const
    {
        return result == SC_OK;
    }
    sc_status status() const
    {
        return result;
    }

  private:
    sc_registry &frozen;
    sc_status result;
};

/* Marks the thread as inside the runtime. It is false if it was already: see sc_guard_enter. */
class ReentryGuard : Scope
{
  public:
    ReentryGuard() : has_entered(sc_guard_enter())
    {
    }
    ~ReentryGuard()
    {
        if (has_entered)
            sc_guard_leave();
    }
    explicit operator bool() const
    {
        return has_entered;
    }

  private:
    bool has_entered;
};

} // namespace sc

#endif
