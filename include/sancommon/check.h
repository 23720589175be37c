/* Assertions that stay on in release builds and show their operands. */
#ifndef SANCOMMON_CHECK_H
#define SANCOMMON_CHECK_H

#include "decls.h"

SC_BEGIN_DECLS

/* Ends the process through the check handler unless the condition holds.
 * Each operand is evaluated once. It may be an integer, a pointer, a float or a double.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Does not return. */
#define SC_CHECK(condition)                                                                       \
    (__builtin_expect(!(condition), 0)                                                            \
         ? sc_internal_check_failed(__FILE__, __LINE__, #condition, SC_INTERNAL_OPERANDS_NONE, 0, \
                                    NULL)                                                         \
         : (void)0)
#define SC_CHECK_EQ(left, right) SC_INTERNAL_CHECK_OPERANDS(left, ==, right, #left " == " #right)
#define SC_CHECK_NE(left, right) SC_INTERNAL_CHECK_OPERANDS(left, !=, right, #left " != " #right)
#define SC_CHECK_LT(left, right) SC_INTERNAL_CHECK_OPERANDS(left, <, right, #left " < " #right)
#define SC_CHECK_LE(left, right) SC_INTERNAL_CHECK_OPERANDS(left, <=, right, #left " <= " #right)
#define SC_CHECK_GT(left, right) SC_INTERNAL_CHECK_OPERANDS(left, >, right, #left " > " #right)
#define SC_CHECK_GE(left, right) SC_INTERNAL_CHECK_OPERANDS(left, >=, right, #left " >= " #right)

typedef struct sc_check_failure {
    const char *file;
    unsigned line;
    const char *condition;
    const char *left, *right; /* The operands' values. NULL for a plain SC_CHECK. */
} sc_check_failure;

/* If it returns, the process aborts. A check that fails inside it goes to the default handler. */
typedef void sc_check_handler(const sc_check_failure *failure);

/* Replaces the handler and returns the last one. NULL is the default, which prints to stderr.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
sc_check_handler *sc_set_check_handler(sc_check_handler *handler);

/* The rest serves the macros. */

typedef enum sc_internal_operand_kind {
    SC_INTERNAL_OPERANDS_NONE,
    SC_INTERNAL_OPERANDS_UNSIGNED,
    SC_INTERNAL_OPERANDS_SIGNED,
    SC_INTERNAL_OPERANDS_POINTER,
    SC_INTERNAL_OPERANDS_REAL
} sc_internal_operand_kind;

/* A type with the value's sign, in which -1 and 1 can be ordered with no warning. */
#ifdef __cplusplus
extern "C++" {
template <typename Value, bool = __is_enum(Value)> struct sc_internal_number {
    typedef Value type;
};
template <typename Enum> struct sc_internal_number<Enum, true> {
    typedef __underlying_type(Enum) type;
};
template <typename Value> typename sc_internal_number<Value>::type sc_internal_as_number(Value);
template <typename Target> int sc_internal_as_number(Target *);
}
#define SC_INTERNAL_NUMBER_TYPE(value) __typeof__(sc_internal_as_number(value))
#else
#define SC_INTERNAL_NUMBER_TYPE(value) \
    __typeof__(__builtin_choose_expr(__builtin_classify_type(value) == 5, 0, value))
#endif

/* 5 and 8 are the compilers' classes for pointers and reals. */
#define SC_INTERNAL_OPERAND_KIND(type, value)                              \
    (__builtin_classify_type(value) == 5   ? SC_INTERNAL_OPERANDS_POINTER  \
     : __builtin_classify_type(value) == 8 ? SC_INTERNAL_OPERANDS_REAL     \
     : (type)-1 > (type)1                  ? SC_INTERNAL_OPERANDS_UNSIGNED \
                                           : SC_INTERNAL_OPERANDS_SIGNED)

#define SC_INTERNAL_CHECK_OPERANDS(left, relation, right, text)                        \
    do {                                                                               \
        typedef __typeof__(1 ? (left) : (right)) sc_internal_operand;                  \
        sc_internal_operand sc_internal_pair[2] = {(sc_internal_operand)(left),        \
                                                   (sc_internal_operand)(right)};      \
        if (__builtin_expect(!(sc_internal_pair[0] relation sc_internal_pair[1]), 0))  \
            sc_internal_check_failed(                                                  \
                __FILE__, __LINE__, text,                                              \
                SC_INTERNAL_OPERAND_KIND(SC_INTERNAL_NUMBER_TYPE(sc_internal_pair[0]), \
                                         sc_internal_pair[0]),                         \
                sizeof(sc_internal_operand), sc_internal_pair);                        \
    } while (0)

SC_NORETURN void sc_internal_check_failed(const char *file, unsigned line, const char *condition,
                                          sc_internal_operand_kind kind, size_t operand_bytes,
                                          const volatile void *operands);

SC_END_DECLS

#endif
