/* C++ names, as section 5.1 of the Itanium C++ ABI mangles them.
 *
 *     itanium_parse.c    builds a tree, with a function for each production of the grammar
 *     itanium_print.c    prints the tree, as c++filt or as LLVM does
 *     itanium_tables.c   lists the operators, the builtin types and other fixed codes
 *     itanium.c          runs them, and settles what compilers mangle in different ways */
#ifndef SCI_DEMANGLE_ITANIUM_H
#define SCI_DEMANGLE_ITANIUM_H

#include "demangle/attempt.h"

/* ---- The tree ---- */

/* Each comment shows how the kind prints, in terms of the node's fields. */
enum cxx_kind {
    /* These have no operands. */
    CXX_NOTHING,        /* Node 0, which stands for whatever is absent. */
    CXX_TEXT,           /* A part of the mangled name, such as an identifier. */
    CXX_WORD,           /* `variant` is an enum cxx_word. */
    CXX_NUMBER,         /* number */
    CXX_BUILTIN_TYPE,   /* `variant` indexes sci_cxx_builtin_types. */
    CXX_ABBREVIATION,   /* `variant` indexes sci_cxx_abbreviations. */
    CXX_OPERATOR_NAME,  /* `variant` indexes sci_cxx_operators. */
    CXX_TEMPLATE_PARAM, /* The argument that it stands for. */
    CXX_FUNCTION_PARAM, /* {parm#number} */

    CXX_LIST, /* item, rest */

    /* Names */
    CXX_NESTED_NAME,         /* a::b */
    CXX_LOCAL_NAME,          /* a::b, where a is an encoding */
    CXX_DEFAULT_ARGUMENT,    /* {default arg#a}::b */
    CXX_TEMPLATE,            /* a<b> */
    CXX_ABI_TAG,             /* a[abi:b] */
    CXX_MODULE,              /* a.b, or a:b if `variant` says that b is a partition */
    CXX_IN_MODULE,           /* b@a */
    CXX_FRIEND,              /* a[friend] */
    CXX_CONSTRUCTOR,         /* a, or ~a if `variant` is set. LLVM prints b instead. */
    CXX_CONVERSION_OPERATOR, /* operator a, where b has the arguments of `operator T<b>` */
    CXX_LITERAL_OPERATOR,    /* operator"" a */
    CXX_STRUCTURED_BINDING,  /* [a] */
    CXX_UNNAMED_TYPE,        /* {unnamed type#c} */
    CXX_CLOSURE_TYPE,        /* {lambda<a>(b)#c} */
    CXX_PARAM_DECL,          /* a $T0, where `variant` is an enum cxx_param_decl */

    /* Whole entities */
    CXX_ENCODING,     /* The function a, of type b, that requires c. */
    CXX_SPECIAL_NAME, /* `variant` indexes sci_cxx_special_names. */
    CXX_CLONE,        /* a [clone b] */

    /* Types that print on both sides of a name. Each is built on the type a. */
    CXX_QUALIFIED_TYPE,        /* a const, where `variant` is a set of enum cxx_qualifier */
    CXX_VENDOR_QUALIFIED_TYPE, /* a b */
    CXX_POINTER,               /* a* */
    CXX_LVALUE_REFERENCE,      /* a& */
    CXX_RVALUE_REFERENCE,      /* a&& */
    CXX_POINTER_TO_MEMBER,     /* a b::* */
    CXX_FUNCTION_TYPE,         /* a (b) c const, where c is an exception specification */
    CXX_ARRAY_TYPE,            /* a [b] */

    /* Other types */
    CXX_VECTOR_TYPE,    /* a __vector(b) */
    CXX_ENCLOSED,       /* a, between the two texts of sci_cxx_enclosures[variant] */
    CXX_ARGUMENT_PACK,  /* a */
    CXX_PACK_EXPANSION, /* a, once for each element of its pack */

    /* Expressions */
    CXX_LITERAL,     /* (a)b, negated if `variant` is set */
    CXX_OPERATION,   /* sci_cxx_operators[variant], applied to a, b and c */
    CXX_FOLD,        /* (a + ... + b), with that operator. c is the one with the pack. */
    CXX_CAST,        /* (a)b, or (a)(b) if `variant` says that b is a list */
    CXX_BRACED_LIST, /* a{b} */
    CXX_DESIGNATOR,  /* [a ... b]=c, or .a=c if `variant` is set */
    CXX_SIZEOF_PACK, /* sizeof...(a), where `variant` says that a is a list of arguments */
    CXX_REQUIRES,    /* requires (a) { b } */
    CXX_REQUIREMENT, /* {a} b -> c; */
};

/* The index of a node. */
typedef uint16_t cxx_id;

/* A substitution shares the node that it repeats. */
struct cxx_node {
    uint8_t kind; /* An enum cxx_kind. */
    uint8_t variant;
    union {
        struct {
            cxx_id a, b, c;
        };
        struct {
            cxx_id item, rest;
        };
        struct {
            uint16_t offset, length;
        } text;
        uint16_t number;
        /* Compilers substitute `T_` for `T_` even when the two belong to different templates. So
         * one node can stand for several arguments, and the printer finds which. LLVM takes the
         * ones in force where the parameter first occurs: `variant` is an enum cxx_binding. */
        struct {
            uint16_t index, level;
            cxx_id bound_list;
        } param;
    };
};

enum cxx_binding { CXX_UNBOUND, CXX_BOUND_TO_ARGUMENTS, CXX_BOUND_TO_LAMBDA, CXX_IN_CONSTRAINT };

enum cxx_qualifier {
    CXX_CONST = 1,
    CXX_VOLATILE = 2,
    CXX_RESTRICT = 4,
    /* Only for functions. */
    CXX_LVALUE_THIS = 8,
    CXX_RVALUE_THIS = 16,
    CXX_EXPLICIT_THIS = 32,
    CXX_TRANSACTION_SAFE = 64,
};

enum cxx_param_decl { CXX_TYPE_DECL, CXX_NON_TYPE_DECL, CXX_TEMPLATE_DECL, CXX_PACK_DECL };

/* Returns the name of an entity within the functions that it is local to. */
static inline cxx_id cxx_local_entity(const struct cxx_node *nodes, cxx_id name)
{
    while (nodes[name].kind == CXX_LOCAL_NAME || nodes[name].kind == CXX_DEFAULT_ARGUMENT)
        name = nodes[name].b;
    return name;
}

/* ---- Tables ---- */

struct cxx_text {
    const char *bytes;
    size_t length;
};

enum cxx_word {
    CXX_STD,
    CXX_ANONYMOUS_NAMESPACE,
    CXX_STRING_LITERAL,
    CXX_THIS,
    CXX_THROW,
    CXX_NOEXCEPT,
    CXX_BFLOAT16,
};

enum cxx_enclosure {
    CXX_DECLTYPE,
    CXX_COMPLEX,
    CXX_IMAGINARY,
    CXX_STRUCT,
    CXX_UNION,
    CXX_ENUM,
    CXX_BIT_INT,
    CXX_UNSIGNED_BIT_INT,
    CXX_SIZED_FLOAT,
    CXX_CONSTRAINED_AUTO,
    CXX_CONSTRAINED_DECLTYPE_AUTO,
    CXX_NOEXCEPT_IF,
    CXX_THROWS,
    CXX_GLOBAL_SCOPE,
    CXX_DESTRUCTOR_NAME,
    CXX_PARENTHESES,
    CXX_TYPE_REQUIREMENT,
    CXX_NESTED_REQUIREMENT,
};

struct cxx_enclosure_texts {
    const char *before, *after;
};

/* How a literal prints: (char)97, 1ul, true, (float)[3f800000], or as a null pointer. */
enum cxx_literal_style { CXX_AS_CAST, CXX_WITH_SUFFIX, CXX_AS_BOOL, CXX_AS_BITS, CXX_AS_NULLPTR };

struct cxx_builtin_type {
    struct cxx_text name; /* Empty if the code is no builtin type's. */
    enum cxx_literal_style literal_style;
    const char *suffix;
};

/* The index of a builtin type whose code is a lower-case letter, or `D` and one. */
#define CXX_BUILTIN(letter) ((letter) - 'a')
#define CXX_D_BUILTIN(letter) (26 + (letter) - 'a')

struct cxx_abbreviation {
    char letter; /* After the `S`. */
    const char *class_name, *arguments, *typedef_name;
};

enum cxx_operator_syntax {
    CXX_PREFIX,      /* -a */
    CXX_POSTFIX,     /* a++ */
    CXX_BINARY,      /* a + b */
    CXX_MEMBER,      /* a->b */
    CXX_SUBSCRIPT,   /* a[b] */
    CXX_CALL,        /* a(b) */
    CXX_CONDITIONAL, /* a ? b : c */
    CXX_NAMED_CAST,  /* static_cast<a>(b) */
    CXX_KEYWORD,     /* delete a */
    CXX_MEASURE,     /* sizeof a */
    CXX_QUERY,       /* typeid (a) */
    CXX_NEW,         /* new (a) b c */
};

/* From the tightest to the loosest. */
enum cxx_precedence {
    CXX_PRIMARY,
    CXX_POSTFIX_LEVEL,
    CXX_UNARY_LEVEL,
    CXX_CAST_LEVEL,
    CXX_POINTER_TO_MEMBER_LEVEL,
    CXX_MULTIPLICATIVE,
    CXX_ADDITIVE,
    CXX_SHIFT,
    CXX_SPACESHIP,
    CXX_RELATIONAL,
    CXX_EQUALITY,
    CXX_BITWISE_AND,
    CXX_BITWISE_XOR,
    CXX_BITWISE_OR,
    CXX_LOGICAL_AND,
    CXX_LOGICAL_OR,
    CXX_CONDITIONAL_LEVEL,
    CXX_ASSIGNMENT,
    CXX_COMMA,
};

struct cxx_operator {
    char code[4];
    char symbol[20]; /* The longest is reinterpret_cast. */
    enum cxx_operator_syntax syntax;
    enum cxx_precedence precedence;
    bool starts_with_type;
};

enum { CXX_CALL_OPERATOR = 0 }; /* The index of `cl`. */

/* What follows the code of a special name. */
enum cxx_special_operand {
    CXX_OF_TYPE,
    CXX_OF_NAME,
    CXX_OF_ENCODING,
    CXX_OF_TEMPLATE_ARG,
    CXX_OF_MODULE,
    CXX_OF_THUNK,
    CXX_OF_COVARIANT_THUNK,
    CXX_OF_BASE_IN_TYPE,
    CXX_OF_NUMBERED_NAME,
};

struct cxx_special_name {
    char code[4];
    enum cxx_special_operand operand;
    const char *text, *llvm_text; /* The second is NULL where they agree. */
};

/* Those that are searched end with an empty entry. */
extern SCI_HIDDEN const struct cxx_text sci_cxx_words[];
extern SCI_HIDDEN const struct cxx_enclosure_texts sci_cxx_enclosures[];
extern SCI_HIDDEN const struct cxx_builtin_type sci_cxx_builtin_types[CXX_D_BUILTIN('z') + 1];
extern SCI_HIDDEN const struct cxx_abbreviation sci_cxx_abbreviations[];
extern SCI_HIDDEN const struct cxx_operator sci_cxx_operators[];
extern SCI_HIDDEN const struct cxx_special_name sci_cxx_special_names[];

/* ---- The parser and the printer ---- */

/* Where a compiler departs from the others, and the name does not say so. A dialect is a set. */
enum cxx_quirk {
    /* For gcc `sr1A1B` is all of A::B. For clang it begins A::B::. */
    CXX_SCOPE_IS_TYPE = 1,
    /* gcc before 13 makes no substitution for a variable whose initializer holds a lambda. */
    CXX_SKIPS_VARIABLES = 2,
    /* clang makes none for T::A in the expression T::A::b. */
    CXX_SKIPS_QUALIFIER_LEVELS = 4,
};

struct cxx_substitution {
    cxx_id node;
    char next_letter; /* After its first occurrence: `I` for a template, `M` for a variable. */
};

struct cxx_parser {
    struct sci_attempt *input;
    struct cxx_node *nodes;
    struct cxx_substitution *substitutions;
    uint32_t node_count, node_capacity, substitution_count, substitution_capacity;

    uint8_t name_qualifiers; /* Those of the <name> that was read last. */
    cxx_id last_source_name; /* Outside template arguments. */
    /* In `operator T<int>`, the arguments belong to the operator and not to T. */
    bool is_in_conversion_type;
    /* What a <template-param> here is bound to. */
    struct cxx_param_binding {
        uint8_t kind; /* An enum cxx_binding. */
        cxx_id list;
    } binding;

    unsigned dialect, quirks_met;
    /* From this substitution on, the numbers depend on the dialect. */
    uint32_t first_disputed;
    bool used_disputed;
    uint32_t oddity_count;          /* Of uses of those that no compiler can have meant. */
    const char *last_type_argument; /* Where it starts in the name. */
};

/* Parses the whole name in the attempt's workspace, and returns the root. */
cxx_id sci_cxx_parse(struct cxx_parser *parser, struct sci_attempt *attempt, unsigned dialect);
void sci_cxx_print(struct sci_attempt *attempt, const struct cxx_node *nodes, cxx_id root);

#endif
