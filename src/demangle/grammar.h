/* The grammar of the Itanium C++ ABI's mangled names, as one table that drives both the parser and
 * the printer. A row is
 *
 *     FORM(name, code that starts it, how it prints, what follows the code...)
 *
 * What follows is other forms, and goals: choices that need code. Each leaves a value, and the
 * values become the operands of the form's node. In a format, with N the number of an operand:
 *
 *     %N       the operand                 %PN      in parentheses, unless it is a plain name
 *     %LN %RN  its left or right part      %|       ends the left part: `void (*` of `void (*)()`
 *     %(N %)N  parentheses, if it is a function or an array
 *     %< %>    angle brackets that never make `<<` or `>>`
 *     %_N      the space after a return type        %~   a space, unless after `(`
 *     %[       the space before an array bound      %#N  the length of a pack or list
 *     %!       refuses the name: the form is only understood where it is not printed
 *
 * Order matters: the code refers to runs of rows by their first and last. */
#ifndef SCI_DEMANGLE_GRAMMAR_H
#define SCI_DEMANGLE_GRAMMAR_H

#include "base/base.h"

/* clang-format off */

/* These hold numbers in place of operands: see struct cxx_node. */
#define CXX_LEAVES(FORM) \
    FORM(NONE, "", "", 0) \
    FORM(TEXT, "", "", 0) \
    FORM(NUMBER, "", "", 0) \
    FORM(OPERATOR, "", "", 0) \
    FORM(PARAMETER, "", "", 0)

/* These make no node: their values stay for the form that started them. */
#define CXX_SEQUENCES(FORM) \
    FORM(MANGLED_NAME, "", "", GOAL_ENCODING, GOAL_CLONES) \
    FORM(NAMED_ENTITY, "", "", GOAL_NAME, GOAL_SIGNATURE) \
    FORM(NESTED_NAME, "", "", GOAL_QUALIFIERS, GOAL_REF_QUALIFIER, GOAL_FIRST_PREFIX, GOAL_PREFIX) \
    FORM(UNSCOPED_NAME, "", "", GOAL_UNSCOPED, GOAL_REMEMBERED_ARGUMENTS) \
    FORM(TAGS_AFTER, "", "", GOAL_ABI_TAGS) \
    FORM(CLASS, "", "", GOAL_NAME, GOAL_REMEMBER) \
    FORM(QUALIFIED_TYPE, "", "", GOAL_QUALIFIED_TYPE, GOAL_REMEMBER) \
    FORM(TEMPLATE_TYPE, "", "", GOAL_ARGUMENTS, GOAL_REMEMBER) \
    FORM(SIMPLE_ID, "", "", GOAL_UNQUALIFIED, GOAL_ARGUMENTS) \
    FORM(SCOPED_ID, "", "", GOAL_TYPE, GOAL_MEMBER, GOAL_ARGUMENTS) \
    FORM(LEVELED_ID, "", "", CXX_SIMPLE_ID, GOAL_LEVELS, GOAL_MEMBER, GOAL_ARGUMENTS) \
    FORM(DEPENDENT_ID, "", "", GOAL_TYPE, GOAL_LEVELS, GOAL_MEMBER, GOAL_ARGUMENTS) \
    FORM(ENCLOSED_EXPRESSION, "", "", GOAL_EXPRESSION, GOAL_E) \
    FORM(EXTERNAL_NAME, "", "", GOAL_ENCODING, GOAL_E) \
    FORM(DECLARED_ARGUMENT, "", "", GOAL_DECLARATION, GOAL_DROP, GOAL_ARGUMENT) \
    FORM(CONSTRAINT, "", "", GOAL_EXPRESSION, GOAL_DROP)

/* These make a chain of LIST nodes, or NONE. */
#define CXX_LISTS(FORM) \
    FORM(TYPES, "", "", GOAL_UNTIL_E, GOAL_TYPE, GOAL_REPEAT) \
    FORM(PARAMETERS, "", "", GOAL_TYPE, GOAL_UNTIL_LAST_PARAMETER, GOAL_REPEAT) \
    FORM(ARGUMENTS, "", "", GOAL_CONSTRAINT, GOAL_UNTIL_E, GOAL_ARGUMENT, GOAL_REPEAT) \
    FORM(EXPRESSIONS, "", "", GOAL_UNTIL_E, GOAL_EXPRESSION, GOAL_REPEAT) \
    FORM(PLACEMENTS, "", "", GOAL_UNTIL_UNDERSCORE, GOAL_EXPRESSION, GOAL_REPEAT) \
    FORM(IDENTIFIERS, "", "", GOAL_IDENTIFIER, GOAL_UNTIL_E, GOAL_REPEAT) \
    FORM(DECLARATIONS, "", "", GOAL_CONSTRAINT, GOAL_UNTIL_E, GOAL_DECLARATION, GOAL_REPEAT) \
    FORM(LAMBDA_HEAD, "", "", GOAL_UNTIL_NO_DECLARATION, CXX_NAMED_DECLARATION, GOAL_REPEAT) \
    FORM(REQUIREMENTS, "", "", GOAL_REQUIREMENT, GOAL_UNTIL_E, GOAL_REPEAT) \
    FORM(REQUIRES_PARAMETERS, "", "", GOAL_UNTIL_UNDERSCORE, GOAL_TYPE, GOAL_REPEAT)

#define CXX_SPECIAL_NAMES(FORM) \
    FORM(VTABLE, "TV", "vtable for %0", GOAL_TYPE) \
    FORM(VTT, "TT", "VTT for %0", GOAL_TYPE) \
    FORM(TYPEINFO, "TI", "typeinfo for %0", GOAL_TYPE) \
    FORM(TYPEINFO_NAME, "TS", "typeinfo name for %0", GOAL_TYPE) \
    FORM(THUNK, "Th", "non-virtual thunk to %0", GOAL_OFFSET, GOAL_ENCODING) \
    FORM(VIRTUAL_THUNK, "Tv", "virtual thunk to %0", GOAL_OFFSET, GOAL_OFFSET, GOAL_ENCODING) \
    FORM(COVARIANT_THUNK, "Tc", "covariant return thunk to %0", \
         GOAL_CALL_OFFSET, GOAL_CALL_OFFSET, GOAL_ENCODING) \
    FORM(BASE_VTABLE, "TC", "construction vtable for %1-in-%0", GOAL_TYPE, GOAL_OFFSET, GOAL_TYPE) \
    FORM(TLS_INIT, "TH", "TLS init function for %0", GOAL_NAME) \
    FORM(TLS_WRAPPER, "TW", "TLS wrapper function for %0", GOAL_NAME) \
    FORM(PARAMETER_OBJECT, "TA", "template parameter object for %0", GOAL_ARGUMENT) \
    FORM(GUARD, "GV", "guard variable for %0", GOAL_NAME) \
    FORM(TEMPORARY, "GR", "reference temporary #%1 for %0", GOAL_NAME, GOAL_SEQUENCE_NUMBER) \
    FORM(HIDDEN_ALIAS, "GA", "hidden alias for %0", GOAL_ENCODING) \
    FORM(MODULE_INITIALIZER, "GI", "initializer for module %0", GOAL_MODULE) \
    FORM(TRANSACTION, "GTt", "transaction clone for %0", GOAL_ENCODING) \
    FORM(NON_TRANSACTION, "GTn", "non-transaction clone for %0", GOAL_ENCODING)

#define CXX_NAMES(FORM) \
    FORM(CONVERSION, "cv", "operator %0", GOAL_TYPE) \
    FORM(LITERAL_OPERATOR, "li", "operator\"\" %0", GOAL_IDENTIFIER) \
    FORM(FRIEND, "F", "%0[friend]", GOAL_UNQUALIFIED) \
    FORM(BINDING, "DC", "[%0]", CXX_IDENTIFIERS) \
    FORM(UNNAMED_TYPE, "Ut", "{unnamed type#%0}", GOAL_ORDINAL) \
    FORM(LAMBDA, "Ul", "{lambda%0(%1)#%2}", \
         GOAL_LAMBDA_HEAD, CXX_PARAMETERS, GOAL_CONSTRAINT, GOAL_E, GOAL_ORDINAL) \
    FORM(CONSTRUCTOR, "", "%0", GOAL_CLASS_NAME) \
    FORM(INHERITED_CONSTRUCTOR, "", "%0", GOAL_TYPE, GOAL_DROP, GOAL_CLASS_NAME) \
    FORM(DESTRUCTOR, "", "~%0", GOAL_CLASS_NAME) \
    FORM(OPERATOR_NAME, "", "operator%0", 0) \
    FORM(OPERATOR_WORD, "", "operator %0", 0) \
    FORM(ANONYMOUS_NAMESPACE, "", "(anonymous namespace)", 0) \
    FORM(MEMBER, "", "%0::%1", GOAL_UNQUALIFIED) \
    FORM(TEMPLATE, "", "%0%<%1%>", CXX_ARGUMENTS) \
    FORM(ABI_TAG, "", "%0[abi:%1]", 0) \
    FORM(MODULE, "", "%0.%1", 0) \
    FORM(PARTITION, "", "%0:%1", 0) \
    FORM(TOP_MODULE, "", "%0", 0) \
    FORM(IN_MODULE, "", "%1@%0", GOAL_UNTAGGED) \
    FORM(QUALIFIED_METHOD, "", "%0%1", 0) \
    FORM(LOCAL, "", "%0::%1", GOAL_ENCODING, GOAL_E, GOAL_LOCAL_ENTITY, GOAL_DISCRIMINATOR) \
    FORM(STRING_LITERAL, "", "string literal", 0) \
    FORM(DEFAULT_ARGUMENT, "", "{default arg#%0}::%1", GOAL_ORDINAL, GOAL_NAME) \
    FORM(ENCODING, "", "%L2%0%R2", GOAL_CONSTRAINT, GOAL_END_ENCODING) \
    FORM(CLONE, "", "%0 [clone %1]", 0) \
    FORM(LIST, "", "", 0) \
    FORM(PACK, "", "%0", CXX_ARGUMENTS)

/* The class names of the abbreviations follow them, in the same order. */
#define CXX_ABBREVIATIONS(FORM) \
    FORM(STD, "St", "std", 0) \
    FORM(STD_ALLOCATOR, "Sa", "std::%0", 0) \
    FORM(STD_BASIC_STRING, "Sb", "std::%0", 0) \
    FORM(STD_STRING, "Ss", "std::%0<char, std::char_traits<char>, std::allocator<char> >", 0) \
    FORM(STD_ISTREAM, "Si", "std::%0<char, std::char_traits<char> >", 0) \
    FORM(STD_OSTREAM, "So", "std::%0<char, std::char_traits<char> >", 0) \
    FORM(STD_IOSTREAM, "Sd", "std::%0<char, std::char_traits<char> >", 0) \
    FORM(ALLOCATOR, "", "allocator", 0) \
    FORM(BASIC_STRING, "", "basic_string", 0) \
    FORM(STRING, "", "basic_string", 0) \
    FORM(ISTREAM, "", "basic_istream", 0) \
    FORM(OSTREAM, "", "basic_ostream", 0) \
    FORM(IOSTREAM, "", "basic_iostream", 0)

/* Declarations of template parameters, then the qualifiers of functions. */
#define CXX_DECLARATIONS_AND_QUALIFIERS(FORM) \
    FORM(TYPE_DECLARATION, "Ty", "typename", 0) \
    FORM(CONCEPT_DECLARATION, "Tk", "%0", GOAL_NAME) \
    FORM(VALUE_DECLARATION, "Tn", "%0", GOAL_TYPE) \
    FORM(TEMPLATE_DECLARATION, "Tt", "template<%0> class", CXX_DECLARATIONS) \
    FORM(PACK_DECLARATION, "Tp", "%0...", GOAL_DECLARATION) \
    FORM(NAMED_DECLARATION, "", "%0 %1", GOAL_DECLARATION, GOAL_DECLARED_PARAMETER) \
    FORM(TEMPLATE_HEAD, "", "<%0>", CXX_LAMBDA_HEAD, GOAL_CONSTRAINT) \
    FORM(CONST_THIS, "K", "%0 const", GOAL_QUALIFIERS) \
    FORM(VOLATILE_THIS, "V", "%0 volatile", GOAL_QUALIFIERS) \
    FORM(RESTRICT_THIS, "r", "%0 restrict", GOAL_QUALIFIERS) \
    FORM(NOEXCEPT, "Do", "%0 noexcept", GOAL_QUALIFIERS) \
    FORM(NOEXCEPT_IF, "DO", "%1 noexcept(%0)", CXX_ENCLOSED_EXPRESSION, GOAL_QUALIFIERS) \
    FORM(THROWS, "Dw", "%1 throw(%0)", CXX_TYPES, GOAL_QUALIFIERS) \
    FORM(TRANSACTION_SAFE, "Dx", "%0 transaction_safe", GOAL_QUALIFIERS) \
    FORM(LVALUE_THIS, "", "%0 &", 0) \
    FORM(RVALUE_THIS, "", "%0 &&", 0)

/* From CONST to ARRAY they have two parts. From POINTER to VENDOR_TYPE they can be substituted. */
#define CXX_COMPOUND_TYPES(FORM) \
    FORM(CONST, "K", "%L0%(0 const%|%)0%R0", GOAL_QUALIFIED_TYPE) \
    FORM(VOLATILE, "V", "%L0%(0 volatile%|%)0%R0", GOAL_QUALIFIED_TYPE) \
    FORM(RESTRICT, "r", "%L0%(0 restrict%|%)0%R0", GOAL_QUALIFIED_TYPE) \
    FORM(VENDOR_QUALIFIED, "U", "%L1%(1 %0%|%)1%R1", CXX_SIMPLE_ID, GOAL_QUALIFIED_TYPE) \
    FORM(SIGNATURE, "", "%L1%_1%|(%2)%0%R1", GOAL_RETURN_TYPE, CXX_PARAMETERS) \
    FORM(POINTER, "P", "%L0%(0*%|%)0%R0", GOAL_TYPE) \
    FORM(LVALUE_REFERENCE, "R", "%L0%(0&%|%)0%R0", GOAL_TYPE) \
    FORM(RVALUE_REFERENCE, "O", "%L0%(0&&%|%)0%R0", GOAL_TYPE) \
    FORM(MEMBER_POINTER, "M", "%L1%(1%~%0::*%|%)1%R1", GOAL_TYPE, GOAL_TYPE) \
    FORM(FUNCTION, "", "%L1%_1%|(%2)%0%R1", \
         GOAL_QUALIFIERS, GOAL_F, GOAL_TYPE, CXX_PARAMETERS, GOAL_REF_QUALIFIER, GOAL_E) \
    FORM(ARRAY, "A", "%L1%|%[[%0]%R1", GOAL_BOUND, GOAL_UNDERSCORE, GOAL_TYPE) \
    FORM(EXPANSION, "Dp", "%P0...", GOAL_TYPE) \
    FORM(DECLTYPE, "DT", "decltype (%0)", CXX_ENCLOSED_EXPRESSION) \
    FORM(DECLTYPE_OF_NAME, "Dt", "decltype (%0)", CXX_ENCLOSED_EXPRESSION) \
    FORM(COMPLEX, "C", "%0 _Complex", GOAL_TYPE) \
    FORM(IMAGINARY, "G", "%0 _Imaginary", GOAL_TYPE) \
    FORM(VECTOR_OF_EXPRESSION, "Dv_", "%1 __vector(%0)", GOAL_BOUND, GOAL_UNDERSCORE, GOAL_TYPE) \
    FORM(VECTOR, "Dv", "%1 __vector(%0)", GOAL_BOUND, GOAL_UNDERSCORE, GOAL_TYPE) \
    FORM(STRUCT, "Ts", "struct %0", GOAL_NAME) \
    FORM(UNION, "Tu", "union %0", GOAL_NAME) \
    FORM(ENUM, "Te", "enum %0", GOAL_NAME) \
    FORM(BIT_INT, "DB", "_BitInt(%0)", GOAL_BOUND, GOAL_UNDERSCORE) \
    FORM(UNSIGNED_BIT_INT, "DU", "unsigned _BitInt(%0)", GOAL_BOUND, GOAL_UNDERSCORE) \
    FORM(VENDOR_TYPE, "u", "%0", CXX_SIMPLE_ID)

/* The common ones come first. INT to UNSIGNED_LONG_LONG are in the order of their literals. */
#define CXX_BUILTIN_TYPES(FORM) \
    FORM(VOID, "v", "void", 0) \
    FORM(CHAR, "c", "char", 0) \
    FORM(BOOL, "b", "bool", 0) \
    FORM(INT, "i", "int", 0) \
    FORM(UNSIGNED, "j", "unsigned int", 0) \
    FORM(LONG, "l", "long", 0) \
    FORM(UNSIGNED_LONG, "m", "unsigned long", 0) \
    FORM(LONG_LONG, "x", "long long", 0) \
    FORM(UNSIGNED_LONG_LONG, "y", "unsigned long long", 0) \
    FORM(UNSIGNED_CHAR, "h", "unsigned char", 0) \
    FORM(SIGNED_CHAR, "a", "signed char", 0) \
    FORM(SHORT, "s", "short", 0) \
    FORM(UNSIGNED_SHORT, "t", "unsigned short", 0) \
    FORM(WCHAR, "w", "wchar_t", 0) \
    FORM(FLOAT, "f", "float", 0) \
    FORM(DOUBLE, "d", "double", 0) \
    FORM(LONG_DOUBLE, "e", "long double", 0) \
    FORM(FLOAT128, "g", "__float128", 0) \
    FORM(HALF, "Dh", "half", 0) \
    FORM(INT128, "n", "__int128", 0) \
    FORM(UNSIGNED_INT128, "o", "unsigned __int128", 0) \
    FORM(ELLIPSIS, "z", "...", 0) \
    FORM(NULLPTR, "Dn", "decltype(nullptr)", 0) \
    FORM(AUTO, "Da", "auto", 0) \
    FORM(DECLTYPE_AUTO, "Dc", "decltype(auto)", 0) \
    FORM(CONSTRAINED_AUTO, "Dk", "%0 auto", GOAL_NAME) \
    FORM(CONSTRAINED_DECLTYPE, "DK", "%0 decltype(auto)", GOAL_NAME) \
    FORM(CHAR8, "Du", "char8_t", 0) \
    FORM(CHAR16, "Ds", "char16_t", 0) \
    FORM(CHAR32, "Di", "char32_t", 0) \
    FORM(DECIMAL32, "Df", "decimal32", 0) \
    FORM(DECIMAL64, "Dd", "decimal64", 0) \
    FORM(DECIMAL128, "De", "decimal128", 0) \
    FORM(SIZED_FLOAT, "", "_Float%0", 0) \
    FORM(BFLOAT16, "", "std::bfloat16_t", 0)

#define CXX_LITERALS(FORM) \
    FORM(INT_LITERAL, "", "%1", 0) \
    FORM(UNSIGNED_LITERAL, "", "%1u", 0) \
    FORM(LONG_LITERAL, "", "%1l", 0) \
    FORM(UNSIGNED_LONG_LITERAL, "", "%1ul", 0) \
    FORM(LONG_LONG_LITERAL, "", "%1ll", 0) \
    FORM(UNSIGNED_LONG_LONG_LITERAL, "", "%1ull", 0) \
    FORM(FALSE, "", "false", 0) \
    FORM(TRUE, "", "true", 0) \
    FORM(FLOAT_LITERAL, "", "(%0)[%1]", 0) \
    FORM(EMPTY_LITERAL, "", "%0", 0) \
    FORM(NEGATIVE, "", "-%0", 0) \
    FORM(LITERAL, "", "(%0)%1", GOAL_TYPE, GOAL_VALUE, GOAL_E)

#define CXX_EXPRESSION_FORMS(FORM) \
    FORM(CALL, "cl", "%P0(%1)", GOAL_EXPRESSION, CXX_EXPRESSIONS) \
    FORM(EXPRESSION_EXPANSION, "sp", "%P0...", GOAL_EXPRESSION) \
    FORM(ADDRESS, "ad", "&%P0", GOAL_EXPRESSION) \
    FORM(CAST, "cv", "(%0)%P1", GOAL_TYPE, GOAL_CAST_OPERAND) \
    FORM(DOT, "dt", "%P0.%P1", GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(GREATER, "gt", "(%P0>%P1)", GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(INDEX, "ix", "%P0[%1]", GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(CONDITIONAL, "qu", "%P0?%P1 : %P2", GOAL_EXPRESSION, GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(PRE_INCREMENT, "pp_", "++%P0", GOAL_EXPRESSION) \
    FORM(PRE_DECREMENT, "mm_", "--%P0", GOAL_EXPRESSION) \
    FORM(POST_INCREMENT, "pp", "%P0++", GOAL_EXPRESSION) \
    FORM(POST_DECREMENT, "mm", "%P0--", GOAL_EXPRESSION) \
    FORM(STATIC_CAST, "sc", "static_cast<%0>(%1)", GOAL_TYPE, GOAL_EXPRESSION) \
    FORM(DYNAMIC_CAST, "dc", "dynamic_cast<%0>(%1)", GOAL_TYPE, GOAL_EXPRESSION) \
    FORM(CONST_CAST, "cc", "const_cast<%0>(%1)", GOAL_TYPE, GOAL_EXPRESSION) \
    FORM(REINTERPRET_CAST, "rc", "reinterpret_cast<%0>(%1)", GOAL_TYPE, GOAL_EXPRESSION) \
    FORM(SIZEOF_TYPE, "st", "sizeof (%0)", GOAL_TYPE) \
    FORM(SIZEOF, "sz", "sizeof %P0", GOAL_EXPRESSION) \
    FORM(ALIGNOF_TYPE, "at", "alignof %P0", GOAL_TYPE) \
    FORM(ALIGNOF, "az", "alignof %P0", GOAL_EXPRESSION) \
    FORM(TYPEID_TYPE, "ti", "typeid (%0)", GOAL_TYPE) \
    FORM(TYPEID, "te", "typeid (%0)", GOAL_EXPRESSION) \
    FORM(IS_NOEXCEPT, "nx", "noexcept(%0)", GOAL_EXPRESSION) \
    FORM(SIZEOF_PACK, "sZ", "%#0", GOAL_EXPRESSION) \
    FORM(SIZEOF_ARGUMENTS, "sP", "%#0", CXX_ARGUMENTS) \
    FORM(THROW, "tw", "throw %P0", GOAL_EXPRESSION) \
    FORM(RETHROW, "tr", "throw", 0) \
    FORM(GLOBAL, "gs", "::%0", GOAL_EXPRESSION) \
    FORM(NEW, "nw", "new %0%1%2", GOAL_PLACEMENT, GOAL_TYPE, GOAL_INITIALIZER) \
    FORM(NEW_ARRAY, "na", "new[] %0%1%2", GOAL_PLACEMENT, GOAL_TYPE, GOAL_INITIALIZER) \
    FORM(DELETE, "dl", "delete %P0", GOAL_EXPRESSION) \
    FORM(DELETE_ARRAY, "da", "delete[] %P0", GOAL_EXPRESSION) \
    FORM(AWAIT, "aw", "co_await %P0", GOAL_EXPRESSION) \
    FORM(BRACES, "il", "{%0}", CXX_EXPRESSIONS) \
    FORM(TYPED_BRACES, "tl", "%0{%1}", GOAL_TYPE, CXX_EXPRESSIONS) \
    FORM(FIELD_DESIGNATOR, "di", ".%0%1", GOAL_IDENTIFIER, GOAL_DESIGNATED) \
    FORM(INDEX_DESIGNATOR, "dx", "[%0]%1", GOAL_EXPRESSION, GOAL_DESIGNATED) \
    FORM(RANGE_DESIGNATOR, "dX", "[%0 ... %1]%2", \
         GOAL_EXPRESSION, GOAL_EXPRESSION, GOAL_DESIGNATED) \
    FORM(LEFT_FOLD, "fl", "(...%0%P1)", GOAL_OPERATOR, GOAL_EXPRESSION) \
    FORM(RIGHT_FOLD, "fr", "(%P1%0...)", GOAL_OPERATOR, GOAL_EXPRESSION) \
    FORM(LEFT_FOLD_FROM, "fL", "(%P1%0...%0%P2)", GOAL_OPERATOR, GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(RIGHT_FOLD_TO, "fR", "(%P1%0...%0%P2)", GOAL_OPERATOR, GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(THIS, "fpT", "this", 0) \
    FORM(FUNCTION_PARAMETER, "fp", "{parm#%0}", GOAL_FUNCTION_PARAMETER) \
    FORM(DESTRUCTOR_OF_TYPE, "dn", "~%0", GOAL_DESTROYED) \
    FORM(REQUIRES, "rq", "%!", CXX_REQUIREMENTS) \
    FORM(REQUIRES_WITH, "rQ", "%!", CXX_REQUIRES_PARAMETERS, CXX_REQUIREMENTS) \
    FORM(VENDOR_EXPRESSION, "u", "%0(%1)", GOAL_IDENTIFIER, CXX_ARGUMENTS) \
    FORM(UNARY, "", "%0%P1", GOAL_EXPRESSION) \
    FORM(BINARY, "", "%P1%0%P2", GOAL_EXPRESSION, GOAL_EXPRESSION) \
    FORM(ASSIGNED, "", "=%P0", GOAL_EXPRESSION) \
    FORM(PLACEMENT, "", "(%0) ", CXX_PLACEMENTS) \
    FORM(PARENTHESIZED, "", "(%0)", CXX_EXPRESSIONS) \
    FORM(COMPOUND_REQUIREMENT, "", "", GOAL_EXPRESSION, GOAL_RESULT_CONSTRAINT)

#define CXX_FORMS(FORM) \
    CXX_LEAVES(FORM) CXX_SEQUENCES(FORM) CXX_LISTS(FORM) CXX_SPECIAL_NAMES(FORM) CXX_NAMES(FORM) \
    CXX_ABBREVIATIONS(FORM) CXX_DECLARATIONS_AND_QUALIFIERS(FORM) CXX_COMPOUND_TYPES(FORM) \
    CXX_BUILTIN_TYPES(FORM) CXX_LITERALS(FORM) CXX_EXPRESSION_FORMS(FORM)

#define CXX_FORM_NAME(name, ...) CXX_##name,
enum cxx_form_name { CXX_FORMS(CXX_FORM_NAME) CXX_FORM_COUNT };

/* Numbered after the forms, so that a row can hold both. Grouped by the file that reads them. */
enum cxx_goal {
    /* parse.c */
    GOAL_E = CXX_FORM_COUNT, GOAL_UNDERSCORE, GOAL_UNTIL_E, GOAL_UNTIL_UNDERSCORE, GOAL_REPEAT,
    GOAL_DROP, GOAL_REMEMBER,
    /* encodings.c */
    GOAL_ENCODING, GOAL_SIGNATURE, GOAL_RETURN_TYPE, GOAL_CLONES, GOAL_OFFSET, GOAL_CALL_OFFSET,
    GOAL_SEQUENCE_NUMBER, GOAL_LOCAL_ENTITY, GOAL_END_ENCODING, GOAL_DISCRIMINATOR,
    /* names.c */
    GOAL_NAME, GOAL_UNSCOPED, GOAL_FIRST_PREFIX, GOAL_PREFIX, GOAL_MEMBER, GOAL_UNQUALIFIED,
    GOAL_UNTAGGED, GOAL_ABI_TAGS, GOAL_IDENTIFIER, GOAL_CLASS_NAME, GOAL_MODULE, GOAL_ORDINAL,
    /* types.c */
    GOAL_TYPE, GOAL_QUALIFIED_TYPE, GOAL_QUALIFIERS, GOAL_REF_QUALIFIER, GOAL_F, GOAL_BOUND,
    GOAL_UNTIL_LAST_PARAMETER,
    /* templates.c */
    GOAL_ARGUMENTS, GOAL_REMEMBERED_ARGUMENTS, GOAL_ARGUMENT, GOAL_LAMBDA_HEAD, GOAL_DECLARATION,
    GOAL_UNTIL_NO_DECLARATION, GOAL_DECLARED_PARAMETER, GOAL_CONSTRAINT, GOAL_REQUIREMENT,
    GOAL_RESULT_CONSTRAINT,
    /* expressions.c */
    GOAL_EXPRESSION, GOAL_OPERATOR, GOAL_VALUE, GOAL_LEVELS, GOAL_FUNCTION_PARAMETER,
    GOAL_CAST_OPERAND, GOAL_PLACEMENT, GOAL_INITIALIZER, GOAL_DESIGNATED, GOAL_DESTROYED,
    GOAL_LIMIT
};

/* clang-format on */

typedef uint8_t cxx_form;  /* An enum cxx_form_name. */
typedef uint16_t cxx_step; /* A form or a goal, or 0 at the end of a row. */

struct cxx_row {
    char code[4];
    uint16_t format; /* For cxx_format_at. */
    uint16_t steps;  /* For cxx_step_at. */
};

struct cxx_operator {
    char code[3];
    uint8_t operand_count;
    char symbol[9];
};

/* The formats and the steps lie end to end, so that rows hold offsets and need no relocation. */
#define CXX_FORMAT_FIELD(name, code, format, ...) char of_##name[sizeof(format)];
#define CXX_STEPS_FIELD(name, code, format, ...) \
    cxx_step of_##name[SCI_COUNT(((cxx_step[]){__VA_ARGS__})) + 1];
struct cxx_formats {
    CXX_FORMS(CXX_FORMAT_FIELD)
};
struct cxx_steps {
    CXX_FORMS(CXX_STEPS_FIELD)
};

extern SCI_HIDDEN const struct cxx_row sci_cxx_rows[CXX_FORM_COUNT];
extern SCI_HIDDEN const struct cxx_formats sci_cxx_formats;
extern SCI_HIDDEN const struct cxx_steps sci_cxx_steps;
/* Ends with an empty code. */
extern SCI_HIDDEN const struct cxx_operator sci_cxx_operators[];

SCI_INLINE const char *cxx_format_at(uint16_t offset)
{
    return (const char *)&sci_cxx_formats + offset;
}

SCI_INLINE cxx_step cxx_step_at(uint16_t offset)
{
    return *(const cxx_step *)(const void *)((const char *)&sci_cxx_steps + offset);
}

SCI_INLINE bool cxx_is_among(cxx_form form, cxx_form first, cxx_form last)
{
    return form >= first && form <= last;
}

#endif
