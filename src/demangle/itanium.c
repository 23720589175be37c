/* Demangles a C++ name, whichever compiler mangled it.
 *
 * A substitution such as `S3_` repeats an earlier part of the name, by number. Compilers disagree
 * about whether a few parts count (enum cxx_quirk). One more or fewer shifts every later number,
 * and the name may still parse, with wrong types in it. So a name that uses a disputed number is
 * read in each dialect that its compiler may have had. A wrong reading usually has oddities: things
 * that no compiler writes. The reading with the fewest wins. If two tie, the name is refused, since
 * a mangled name is better than a wrong one.
 *
 * The text is that of c++filt 2.40, except where that is wrong. It takes a `T &` that two templates
 * share from the one that printed it first, is off by one after an unnamed type, a decltype scope
 * or a vendor's qualifier, and prints `new T[n]` as `new`. */
#include "demangle/itanium.h"

/* ---- Oddities of a whole tree. The parser counts those of single substitutions. ---- */

/* Returns the function type that a lambda's member has or converts to, or NULL for other functions.
 * Those members are operator(), the conversion to a pointer, and the function that it points to. */
static const struct cxx_node *closure_member_type(const struct cxx_node *nodes,
                                                  const struct cxx_node *encoding,
                                                  const struct cxx_node **closure)
{
    const struct cxx_node *name = &nodes[cxx_local_entity(nodes, encoding->a)];
    if (name->kind == CXX_TEMPLATE)
        name = &nodes[name->a];
    if (name->kind != CXX_NESTED_NAME || nodes[name->a].kind != CXX_NESTED_NAME)
        return NULL;
    const struct cxx_node *member = &nodes[name->b];
    *closure = &nodes[nodes[name->a].b];
    if ((*closure)->kind != CXX_CLOSURE_TYPE || member->kind == CXX_CONSTRUCTOR)
        return NULL;
    if (member->kind != CXX_CONVERSION_OPERATOR)
        return &nodes[encoding->b];
    const struct cxx_node *pointer = &nodes[member->a];
    return pointer->kind == CXX_POINTER && nodes[pointer->a].kind == CXX_FUNCTION_TYPE
               ? &nodes[pointer->a]
               : NULL;
}

/* Those members repeat the lambda's own parameters, each as a substitution unless it is builtin. */
static bool has_wrong_lambda_parameters(struct cxx_parser *parser, const struct cxx_node *encoding)
{
    const struct cxx_node *nodes = parser->nodes, *closure;
    const struct cxx_node *type = closure_member_type(nodes, encoding, &closure);
    if (!type)
        return false;
    for (cxx_id declared = closure->b, taken = type->b; declared && sci_take_step(parser->input);
         declared = nodes[declared].rest, taken = nodes[taken].rest) {
        const struct cxx_node *repeated = &nodes[nodes[taken].item];
        bool is_closure_itself =
            repeated->kind == CXX_NESTED_NAME && &nodes[repeated->b] == closure;
        if (is_closure_itself || (repeated <= closure && nodes[taken].item != nodes[declared].item))
            return true;
    }
    return false;
}

static bool is_cxx_reference(const struct cxx_node *type)
{
    return type->kind == CXX_LVALUE_REFERENCE || type->kind == CXX_RVALUE_REFERENCE;
}

/* A compiler writes a substitution wherever it can, so it spells no type out twice. */
static bool is_spelled_twice(struct cxx_parser *parser, const struct cxx_node *node)
{
    for (const struct cxx_node *older = &parser->nodes[node->a] + 1;
         older < node && sci_take_step(parser->input); older++) {
        if (older->kind == node->kind && older->variant == node->variant && older->a == node->a)
            return true;
    }
    return false;
}

static bool is_odd_node(struct cxx_parser *parser, const struct cxx_node *node)
{
    switch (node->kind) {
    case CXX_ENCODING:
        return has_wrong_lambda_parameters(parser, node);
    case CXX_NESTED_NAME: {
        enum cxx_kind scope = parser->nodes[node->a].kind;
        return scope >= CXX_QUALIFIED_TYPE && scope <= CXX_ARRAY_TYPE;
    }
    case CXX_QUALIFIED_TYPE:
    case CXX_POINTER:
    case CXX_LVALUE_REFERENCE:
    case CXX_RVALUE_REFERENCE: {
        const struct cxx_node *inner = &parser->nodes[node->a];
        return is_cxx_reference(inner) || is_spelled_twice(parser, node) ||
               (node->kind == CXX_QUALIFIED_TYPE && inner->kind == CXX_QUALIFIED_TYPE);
    }
    default:
        return false;
    }
}

static uint32_t count_oddities(struct cxx_parser *parser)
{
    uint32_t count = parser->oddity_count;
    for (uint32_t id = 1; id < parser->node_count; id++)
        count += is_odd_node(parser, &parser->nodes[id]);
    return count;
}

/* ---- The choice of a dialect ---- */

bool sci_depends_on_compiler(const char *name)
{
    for (; name && *name; name++) {
        if (name[0] == 'M' && name[1] == 'U' && name[2] == 'l') /* A variable's lambda. */
            return true;
    }
    return false;
}

/* Returns the number that follows the first `mark` in `text`, or 0. */
static unsigned version_after(const char *text, const char *mark)
{
    while (*text && !sci_string_starts_with(text, mark))
        text++;
    unsigned version = 0;
    for (text += *text ? sci_string_length(mark) : 0; sci_is_digit(*text) && version < 100; text++)
        version = version * 10 + (unsigned)(*text - '0');
    return version;
}

/* Both gcc and clang took up the ABI's numbering in this version. */
enum { FIRST_CONFORMING_VERSION = 13 };

/* The texts are like `GNU C++17 12.2.0 -O2` and `Debian clang version 14.0.6`. */
enum sci_compiler sci_compiler_in_producer(const char *producer)
{
    if (!producer)
        return SCI_ANY_COMPILER;
    bool is_gcc = sci_string_starts_with(producer, "GNU ");
    unsigned version = is_gcc ? version_after(producer + sizeof "GNU", " ")
                              : version_after(producer, "clang version ");
    if (version < FIRST_CONFORMING_VERSION)
        return is_gcc && version > 0 ? SCI_GCC_BEFORE_13 : SCI_ANY_COMPILER;
    return version_after(producer, "-fabi-version=") ? SCI_ANY_COMPILER : SCI_COMPILER_FROM_13;
}

/* gcc's text is like `GCC: (Debian 12.2.0-14) 12.2.0`. A newer version settles nothing, since it
 * may give a function a second symbol with the old numbering. */
enum sci_compiler sci_compiler_in_comment(const char *comment, size_t size)
{
    enum sci_compiler compiler = SCI_ANY_COMPILER;
    if (size == 0 || comment[size - 1] != '\0')
        return compiler;
    for (const char *text = comment; text < comment + size; text += sci_string_length(text) + 1) {
        unsigned version = sci_string_starts_with(text, "GCC: ") ? version_after(text, ") ") : 0;
        bool is_linker =
            sci_string_starts_with(text, "Linker: ") || sci_string_starts_with(text, "mold ");
        if (version > 0 && version < FIRST_CONFORMING_VERSION)
            compiler = SCI_GCC_BEFORE_13;
        else if (*text && !is_linker)
            return SCI_ANY_COMPILER;
    }
    return compiler;
}

/* A dialect is out if the name has no use for one of its quirks, or if its compiler is known to
 * number substitutions in the other way. */
static bool is_possible_dialect(const struct cxx_parser *parser)
{
    unsigned numbering = parser->quirks_met & (CXX_SKIPS_VARIABLES | CXX_SKIPS_QUALIFIER_LEVELS);
    if (parser->input->compiler == SCI_GCC_BEFORE_13 &&
        (parser->dialect & numbering) != (CXX_SKIPS_VARIABLES & numbering))
        return false;
    if (parser->input->compiler == SCI_COMPILER_FROM_13 && parser->dialect & CXX_SKIPS_VARIABLES)
        return false;
    return !(parser->dialect & ~parser->quirks_met);
}

/* Takes over from a first reading that did not settle the matter. Returns the root of the best. */
static cxx_id parse_in_best_dialect(struct cxx_parser *parser, const struct sci_attempt *start)
{
    /* The first is the ABI's own, and how c++filt and LLVM read a name. */
    static const uint8_t dialects[] = {0, CXX_SCOPE_IS_TYPE, CXX_SKIPS_VARIABLES,
                                       CXX_SCOPE_IS_TYPE | CXX_SKIPS_VARIABLES,
                                       CXX_SKIPS_QUALIFIER_LEVELS};
    struct sci_attempt *attempt = parser->input;
    uint32_t fewest_oddities = UINT32_MAX;
    unsigned best = 0;
    bool is_ambiguous = false;
    for (size_t i = 0; i < SCI_COUNT(dialects); i++) {
        *attempt = *start;
        cxx_id root = sci_cxx_parse(parser, attempt, dialects[i]);
        if (attempt->outcome == SCI_OUT_OF_ROOM ||
            (!sci_has_failed(attempt) && !parser->used_disputed))
            return root;
        if (sci_has_failed(attempt) || !is_possible_dialect(parser))
            continue;
        uint32_t oddities = count_oddities(parser);
        attempt->capacity = 0; /* Only printing finds a template parameter with no argument. */
        sci_cxx_print(attempt, parser->nodes, root);
        attempt->capacity = start->capacity;
        if (attempt->outcome == SCI_OUT_OF_ROOM)
            return 0;
        if (sci_has_failed(attempt))
            continue;
        if (oddities <= fewest_oddities)
            is_ambiguous = oddities == fewest_oddities;
        if (oddities < fewest_oddities) {
            fewest_oddities = oddities;
            best = dialects[i];
        }
    }
    *attempt = *start;
    /* LLVM's spelling is never shown. It has to match what LLVM printed, right or wrong. */
    if (is_ambiguous && attempt->spelling != SCI_LLVM_SPELLING)
        sci_refuse_name(attempt);
    return sci_cxx_parse(parser, attempt, best);
}

void sci_demangle_itanium(struct sci_attempt *attempt)
{
    const struct sci_attempt start = *attempt;
    struct cxx_parser parser;
    cxx_id root = sci_cxx_parse(&parser, attempt, 0);
    if (parser.quirks_met && (parser.used_disputed || attempt->outcome == SCI_REFUSED))
        root = parse_in_best_dialect(&parser, &start);
    if (!sci_has_failed(attempt))
        sci_cxx_print(attempt, parser.nodes, root);
}
