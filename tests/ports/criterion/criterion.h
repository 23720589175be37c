/* The part of Criterion that the suites use, for targets that do not have it. */
#ifndef TESTS_PORTS_CRITERION_H
#define TESTS_PORTS_CRITERION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct listed_test {
    const char *name;
    void (*body)(void);
    struct listed_test *next;
};

void list_test(struct listed_test *test);
_Noreturn void fail_test(const char *file, unsigned line, const char *claim, const char *format,
                         ...) __attribute__((format(printf, 4, 5)));

/* run-suite sets the time limit. */
#define TestSuite(suite, ...) struct suite##_suite

#define Test(suite, name)                                                                  \
    static void suite##_##name##_body(void);                                               \
    __attribute__((constructor)) static void suite##_##name##_list(void)                   \
    {                                                                                      \
        static struct listed_test test = {#suite "::" #name, suite##_##name##_body, NULL}; \
        list_test(&test);                                                                  \
    }                                                                                      \
    static void suite##_##name##_body(void)

#define cr_assert(claim, ...) \
    ((claim) ? (void)0 : fail_test(__FILE__, __LINE__, #claim, " " __VA_ARGS__))
#define cr_assert_not(claim, ...) cr_assert(!(claim), __VA_ARGS__)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b), __VA_ARGS__)
#define cr_assert_null(pointer, ...) cr_assert((pointer) == NULL, __VA_ARGS__)
#define cr_assert_not_null(pointer, ...) cr_assert((pointer) != NULL, __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...) cr_assert(texts_are_equal(a, b), __VA_ARGS__)
#define cr_assert_str_empty(text, ...) cr_assert_str_eq(text, "", __VA_ARGS__)
#define cr_assert_arr_eq(a, b, size, ...) cr_assert(memcmp(a, b, size) == 0, __VA_ARGS__)

/* Prints both if they differ. */
bool texts_are_equal(const char *actual, const char *expected);

#endif
