/* Breaks the lock order through each C++ wrapper. It prints the lines that the violation must name,
 * and then the violation. */
#include <sancommon/sancommon.hpp>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <shared_mutex>
#include <unistd.h>

namespace
{

enum { OUTER, INNER };
const sc_lock_type types[] = {SC_LOCK_TYPE("outer", SC_BIT(INNER), 0), SC_LOCK_TYPE("inner", 0, 0)};
sc_lock_table table = SC_LOCK_TABLE(types);
sc::Mutex outer(table, OUTER), inner(table, INNER);

/* A user's folder may have the name that the C++ library's has. */
#line 100 "/home/user/c++/cxx_places.cpp"

#define AT_THIS_LINE(...)                                  \
    std::fprintf(stderr, "cxx_places.cpp:%d\n", __LINE__); \
    __VA_ARGS__

template <class Guard> __attribute__((noinline)) void offend_through()
{
    AT_THIS_LINE(Guard first(inner));
    AT_THIS_LINE(Guard second(outer));
}

__attribute__((noinline)) void offend_through_members()
{
    AT_THIS_LINE((void)inner.try_lock_shared());
    AT_THIS_LINE(outer.lock());
}

__attribute__((noinline)) void offend_after_deferring()
{
    std::unique_lock<sc::Mutex> first(inner, std::defer_lock), second(outer, std::defer_lock);
    AT_THIS_LINE(first.lock());
    AT_THIS_LINE(second.lock());
}

__attribute__((noinline)) void offend_through_c()
{
    AT_THIS_LINE(::sc_mutex_read_lock(&inner));
    AT_THIS_LINE(::sc_mutex_lock(&outer));
}

void (*const offences[])() = {offend_through<sc::Lock>,
                              offend_through<sc::ReadLock>,
                              offend_through<std::lock_guard<sc::Mutex>>,
                              offend_through<std::scoped_lock<sc::Mutex>>,
                              offend_through<std::unique_lock<sc::Mutex>>,
                              offend_through<std::shared_lock<sc::Mutex>>,
                              offend_through_members,
                              offend_after_deferring,
                              offend_through_c};

void print_violation(const sc_lock_violation *violation)
{
    sc_writer output = sc_writer_to_fd(STDOUT_FILENO);
    sc_print_lock_violation(&output, violation);
    _exit(0);
}

} // namespace

int main(int, char **arguments)
{
    sc_set_lock_handler(print_violation);
    offences[std::atoi(arguments[1])]();
    /* Places have names only in a program that links reports. */
    return sc_print_stack(nullptr, nullptr, SC_STACK_NONE) + 1;
}
