/* Uses each scope, in a program with no exceptions and no C++ library. */
#include <sancommon/sancommon.hpp>

namespace
{

const sc_lock_type types[] = {SC_LOCK_TYPE("state", 0, 0)};
sc_lock_table table = SC_LOCK_TABLE(types);
sc_registry threads;
sc_cond changed;
extern sc::Mutex mutex;

/* This runs before the place where the mutex is defined. */
const bool was_ready_early = [] {
    sc::Lock lock(mutex);
    return !sc_cond_wait_for(&changed, &mutex, 1);
}();

sc::Mutex mutex(table, 0);
unsigned count SC_GUARDED_BY(mutex);

void use_locks()
{
    {
        sc::Lock lock(mutex);
        count++;
    }
    {
        sc::ReadLock lock(mutex);
        SC_CHECK_EQ(count, 1U);
    }
    if (mutex.try_lock()) {
        count++;
        mutex.unlock();
    }
    ::sc_assert_no_locks_held();
    sc::ReadLock lock(mutex);
    SC_CHECK_EQ(count, 2U);
}

bool is_outside_runtime()
{
    return static_cast<bool>(sc::ReentryGuard());
}

void use_other_scopes()
{
    {
        sc::Report report;
        sc::Freeze freeze(threads);
        sc::ReentryGuard guard;
        SC_CHECK(freeze && freeze.status() == SC_OK && guard);
        SC_CHECK(!is_outside_runtime());
        SC_CHECK(!is_outside_runtime());
    }
    SC_CHECK(is_outside_runtime());
    SC_CHECK_EQ(sc_registry_thaw(&threads), SC_NOT_FROZEN);
}

/* Were the gate still held, this would close a cycle with the print under the mutex. */
void check_gate_is_free()
{
    {
        sc::Lock lock(mutex);
        sc::Report report;
    }
    sc::Lock lock(mutex);
}

} // namespace

int main()
{
    static sc_once_flag once;
    SC_CHECK(was_ready_early);
    use_locks();
    use_other_scopes();
    check_gate_is_free();
    return ::sc_once(
        &once, [](void *) {}, nullptr);
}
