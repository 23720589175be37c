/* Lays out the table in grammar.h, and lists the operators. */
#include "demangle/grammar.h"

_Static_assert(CXX_FORM_COUNT <= UINT8_MAX, "a form fits in cxx_form");

#define CXX_ROW(name, code, ...) \
    {code, offsetof(struct cxx_formats, of_##name), offsetof(struct cxx_steps, of_##name)},
#define CXX_FORMAT(name, code, format, ...) format,
#define CXX_STEPS(name, code, format, ...) {__VA_ARGS__},

const struct cxx_row sci_cxx_rows[CXX_FORM_COUNT] = {CXX_FORMS(CXX_ROW)};
const struct cxx_formats sci_cxx_formats = {CXX_FORMS(CXX_FORMAT)};
const struct cxx_steps sci_cxx_steps = {CXX_FORMS(CXX_STEPS)};

/* In an expression, a row of the grammar with the same code takes precedence. */
const struct cxx_operator sci_cxx_operators[] = {
    {"cl", 2, "()"},       {"aS", 2, "="},     {"ix", 2, "[]"},     {"eq", 2, "=="},
    {"ne", 2, "!="},       {"de", 1, "*"},     {"pt", 2, "->"},     {"pp", 1, "++"},
    {"mm", 1, "--"},       {"ls", 2, "<<"},    {"rs", 2, ">>"},     {"lt", 2, "<"},
    {"gt", 2, ">"},        {"le", 2, "<="},    {"ge", 2, ">="},     {"ss", 2, "<=>"},
    {"pl", 2, "+"},        {"mi", 2, "-"},     {"ml", 2, "*"},      {"dv", 2, "/"},
    {"rm", 2, "%"},        {"an", 2, "&"},     {"or", 2, "|"},      {"eo", 2, "^"},
    {"pL", 2, "+="},       {"mI", 2, "-="},    {"mL", 2, "*="},     {"dV", 2, "/="},
    {"rM", 2, "%="},       {"aN", 2, "&="},    {"oR", 2, "|="},     {"eO", 2, "^="},
    {"lS", 2, "<<="},      {"rS", 2, ">>="},   {"aa", 2, "&&"},     {"oo", 2, "||"},
    {"nt", 1, "!"},        {"co", 1, "~"},     {"ps", 1, "+"},      {"ng", 1, "-"},
    {"ad", 1, "&"},        {"cm", 2, ","},     {"pm", 2, "->*"},    {"ds", 2, ".*"},
    {"nw", 1, "new"},      {"na", 1, "new[]"}, {"dl", 1, "delete"}, {"da", 1, "delete[]"},
    {"aw", 1, "co_await"}, {"", 0, ""},
};
