/* Rust names, in the two manglings that the rustc book describes under "Symbol Mangling". The text
 * is what rustc-demangle prints in its alternate form, which has no hashes.
 *
 * A v0 name lists its parts in the order in which they print, so there is no tree: each function
 * reads the production that it is named for, and prints it. */
#include "base/assert.h"
#include "base/utf8.h"
#include "demangle/attempt.h"

/* ---- What both manglings share ---- */

static bool is_lower_hex(char letter)
{
    return sci_is_digit(letter) || (letter >= 'a' && letter <= 'f');
}

/* Takes at most 16 digits. */
static uint64_t value_of_hex(const char *digits, size_t count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = value << 4 |
                (uint64_t)(sci_is_digit(digits[i]) ? digits[i] - '0' : digits[i] - 'a' + 10);
    return value;
}

static bool is_unicode_scalar(uint64_t value)
{
    return value <= 0x10ffff && (value < 0xd800 || value > 0xdfff);
}

static bool is_control_character(uint64_t value)
{
    return value < 0x20 || (value >= 0x7f && value < 0xa0);
}

static void put_code_point(struct sci_attempt *attempt, uint32_t value)
{
    static const uint8_t first_byte_marks[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = value < 0x80 ? 1 : value < 0x800 ? 2 : value < 0x10000 ? 3 : 4;
    char bytes[4];
    for (size_t i = size - 1; i > 0; i--, value >>= 6)
        bytes[i] = (char)(0x80 | (value & 0x3f));
    bytes[0] = (char)(first_byte_marks[size] | value);
    sci_put_bytes(attempt, bytes, size);
}

/* Reads a decimal length. Any that is too great for a name reads as one that is just too great. */
static size_t read_rust_length(const char **next)
{
    size_t length = 0;
    for (; sci_is_digit(**next); ++*next)
        length = SCI_MIN(length * 10 + (size_t)(**next - '0'), (size_t)SCI_MAX_MANGLED_BYTES + 1);
    return length;
}

/* Prints what a compiler's later passes added, such as `.cold`, less LLVM's `.llvm.` and a hash. */
static void print_rust_suffix(struct sci_attempt *attempt)
{
    const char *start = attempt->next;
    if (*start != '\0' && *start != '.')
        sci_refuse_name(attempt);
    while (*attempt->next != '\0') {
        const char *end = attempt->next;
        if (sci_accept(attempt, ".llvm.")) {
            const char *hash = attempt->next;
            while (sci_is_digit(*hash) || (*hash >= 'A' && *hash <= 'F') || *hash == '@')
                hash++;
            if (*hash == '\0') {
                attempt->next = end;
                break;
            }
        } else if (sci_take_letter(attempt) <= ' ' || (uint8_t)*end > '~') {
            sci_refuse_name(attempt);
        }
    }
    sci_put_bytes(attempt, start, (size_t)(attempt->next - start));
}

/* ---- The legacy mangling: _ZN, identifiers with their lengths, 17h and a hash, E ---- */

/* Prints the escape between two `$`. Returns false if it is none. */
static bool print_legacy_escape(struct sci_attempt *attempt, const char *code, size_t length)
{
    static const struct {
        char code[3], letter;
    } escapes[] = {{"LT", '<'}, {"GT", '>'}, {"C", ','},  {"RF", '&'},
                   {"LP", '('}, {"RP", ')'}, {"BP", '*'}, {"SP", '@'}};
    for (size_t i = 0; length <= 2 && i < SCI_COUNT(escapes); i++) {
        if (escapes[i].code[0] == code[0] && escapes[i].code[1] == (length == 2 ? code[1] : '\0')) {
            sci_put_bytes(attempt, &escapes[i].letter, 1);
            return true;
        }
    }
    if (code[0] != 'u' || length < 2 || length > 9)
        return false;
    for (size_t i = 1; i < length; i++) {
        if (!is_lower_hex(code[i]))
            return false;
    }
    uint64_t value = value_of_hex(code + 1, length - 1);
    if (!is_unicode_scalar(value) || is_control_character(value))
        return false;
    put_code_point(attempt, (uint32_t)value);
    return true;
}

static void print_legacy_identifier(struct sci_attempt *attempt, const char *at, const char *end)
{
    if (end - at >= 2 && at[0] == '_' && at[1] == '$') /* An identifier cannot start with `$`. */
        at++;
    while (at < end) {
        const char *stop = at + 1;
        if (*at == '$') {
            while (stop < end && *stop != '$')
                stop++;
            if (stop == end || !print_legacy_escape(attempt, at + 1, (size_t)(stop - at - 1)))
                break;
            stop++;
        } else if (*at == '.' && stop < end && *stop == '.') {
            SCI_PUT(attempt, "::");
            stop++;
        } else {
            while (stop < end && *stop != '$' && *stop != '.')
                stop++;
            sci_put_bytes(attempt, at, (size_t)(stop - at));
        }
        at = stop;
    }
    sci_put_bytes(attempt, at, (size_t)(end - at));
}

enum { LEGACY_HASH_DIGITS = 16, LEGACY_HASH_BYTES = sizeof "17h" - 1 + LEGACY_HASH_DIGITS };

/* Returns where the last identifier's length starts, or NULL unless that identifier is a hash. */
static const char *find_legacy_hash(const char *at, const char *end)
{
    const char *last = NULL;
    while (sci_is_digit(*at)) {
        last = at;
        size_t length = read_rust_length(&at);
        if (length > (size_t)(end - at))
            return NULL;
        at += length;
    }
    if (!last || at - last != LEGACY_HASH_BYTES || sci_compare(last, "17h", 3) != 0 || *at != 'E' ||
        (at[1] != '\0' && at[1] != '.'))
        return NULL;
    for (size_t i = 1; i <= LEGACY_HASH_DIGITS; i++) {
        if (!is_lower_hex(*(at - i)))
            return NULL;
    }
    return last;
}

bool sci_demangle_rust_legacy(struct sci_attempt *attempt)
{
    if (attempt->name[2] != 'N')
        return false;
    const char *first = attempt->name + sizeof "_ZN" - 1;
    const char *hash = find_legacy_hash(first, attempt->end);
    if (!hash || hash == first)
        return false;
    for (const char *at = first; at < hash;) {
        if (at > first)
            SCI_PUT(attempt, "::");
        size_t length = read_rust_length(&at);
        print_legacy_identifier(attempt, at, at + length);
        at += length;
    }
    attempt->next = hash + LEGACY_HASH_BYTES + 1;
    print_rust_suffix(attempt);
    return true;
}

/* ---- The v0 mangling: numbers and identifiers ---- */

struct rust_printer {
    struct sci_attempt *attempt;
    bool is_skipping; /* Reading a part that is not printed. */
    uint64_t bound_lifetime_count;
};

/* Generic arguments follow `::` in the path of a value, and constants there need no braces. */
enum rust_context { IN_TYPE, IN_VALUE };

typedef void rust_production(struct rust_printer *printer, enum rust_context context);

static rust_production print_rust_path, print_rust_type, print_rust_const;

#define RUST_PUT(printer, literal) \
    ((printer)->is_skipping ? (void)0 : SCI_PUT((printer)->attempt, literal))

static void put_rust_bytes(struct rust_printer *printer, const char *bytes, size_t size)
{
    if (!printer->is_skipping)
        sci_put_bytes(printer->attempt, bytes, size);
}

static void put_rust_decimal(struct rust_printer *printer, uint64_t number)
{
    if (!printer->is_skipping)
        sci_put_decimal(printer->attempt, number);
}

/* base-62-number: `_` is 0, `0_` is 1, and so on. */
static uint64_t read_base_62_number(struct sci_attempt *attempt)
{
    if (sci_accept(attempt, "_"))
        return 0;
    for (uint64_t value = 0;;) {
        char letter = sci_take_letter(attempt);
        if (letter == '_' && value < UINT64_MAX - 1)
            return value + 1;
        unsigned digit = (unsigned)(sci_is_digit(letter)   ? letter - '0'
                                    : sci_is_lower(letter) ? letter - 'a' + 10
                                    : sci_is_upper(letter) ? letter - 'A' + 36
                                                           : 62);
        if (digit == 62 || value > UINT64_MAX / 62 || value * 62 > UINT64_MAX - digit) {
            sci_refuse_name(attempt);
            return 0;
        }
        value = value * 62 + digit;
    }
}

/* A disambiguator or a binder: 0 if its tag is absent, and otherwise its number plus 1. */
static inline uint64_t read_tagged_number(struct sci_attempt *attempt, const char *tag)
{
    return sci_accept(attempt, tag) ? read_base_62_number(attempt) + 1 : 0;
}

struct rust_identifier {
    const char *bytes;
    uint32_t length;
    bool is_punycode;
};

/* undisambiguated-identifier: [u] decimal-number [_] bytes */
static struct rust_identifier read_rust_identifier(struct sci_attempt *attempt)
{
    bool is_punycode = sci_accept(attempt, "u"), has_length = sci_is_digit(*attempt->next);
    size_t length = sci_accept(attempt, "0") ? 0 : read_rust_length(&attempt->next);
    sci_accept(attempt, "_");
    if (!has_length || length > (size_t)(attempt->end - attempt->next)) {
        sci_refuse_name(attempt);
        return (struct rust_identifier){attempt->next, 0, false};
    }
    attempt->next += length;
    return (struct rust_identifier){attempt->next - length, (uint32_t)length, is_punycode};
}

/* The parameters of Punycode (RFC 3492, section 5). */
enum {
    PUNYCODE_BASE = 36,
    PUNYCODE_TMIN = 1,
    PUNYCODE_TMAX = 26,
    PUNYCODE_SKEW = 38,
    PUNYCODE_DAMP = 700,
    PUNYCODE_INITIAL_BIAS = 72,
    PUNYCODE_INITIAL_N = 0x80,
    /* Each character is inserted among the others, so this bounds a quadratic cost. */
    PUNYCODE_MAX_CHARACTERS = 512,
};

/* Section 6.1. */
static uint32_t adapt_punycode_bias(uint32_t delta, uint32_t count, bool is_first)
{
    delta /= is_first ? PUNYCODE_DAMP : 2;
    delta += delta / count;
    uint32_t k = 0;
    for (; delta > (PUNYCODE_BASE - PUNYCODE_TMIN) * PUNYCODE_TMAX / 2; k += PUNYCODE_BASE)
        delta /= PUNYCODE_BASE - PUNYCODE_TMIN;
    return k + (PUNYCODE_BASE - PUNYCODE_TMIN + 1) * delta / (delta + PUNYCODE_SKEW);
}

/* Reads a generalized variable-length integer (section 3.3). Returns false if there is none. */
static bool read_punycode_delta(const char **at, const char *end, uint32_t bias, uint32_t *delta)
{
    uint64_t sum = 0, weight = 1;
    for (uint32_t k = PUNYCODE_BASE; *at < end; k += PUNYCODE_BASE) {
        char letter = *(*at)++;
        uint32_t digit = (uint32_t)(sci_is_lower(letter) ? letter - 'a' : letter - '0' + 26);
        uint32_t threshold = k <= bias ? PUNYCODE_TMIN : SCI_MIN(k - bias, (uint32_t)PUNYCODE_TMAX);
        sum += digit * weight;
        if ((!sci_is_lower(letter) && !sci_is_digit(letter)) || sum > INT32_MAX)
            return false;
        if (digit < threshold) {
            *delta = (uint32_t)sum;
            return true;
        }
        weight *= PUNYCODE_BASE - threshold;
    }
    return false;
}

/* Section 6.2, with `_` as the delimiter. Returns the number of characters, or 0. */
static uint32_t decode_punycode(struct rust_identifier identifier, uint32_t *characters)
{
    const char *end = identifier.bytes + identifier.length, *at = end;
    while (at > identifier.bytes && at[-1] != '_')
        at--;
    uint32_t count = at > identifier.bytes ? (uint32_t)(at - identifier.bytes) - 1 : 0;
    if (at == end || count > PUNYCODE_MAX_CHARACTERS)
        return 0;
    for (uint32_t i = 0; i < count; i++)
        characters[i] = (uint8_t)identifier.bytes[i];
    uint32_t n = PUNYCODE_INITIAL_N, bias = PUNYCODE_INITIAL_BIAS;
    for (uint32_t i = 0, delta; at < end; i++) {
        if (count == PUNYCODE_MAX_CHARACTERS || !read_punycode_delta(&at, end, bias, &delta))
            return 0;
        count++;
        bias = adapt_punycode_bias(delta, count, i == 0);
        n += (i + delta) / count;
        i = (i + delta) % count;
        if (!is_unicode_scalar(n))
            return 0;
        sci_move(&characters[i + 1], &characters[i], (count - 1 - i) * sizeof *characters);
        characters[i] = n;
    }
    return count;
}

static void print_rust_identifier(struct rust_printer *printer, struct rust_identifier identifier)
{
    struct sci_attempt *attempt = printer->attempt;
    if (!identifier.is_punycode || printer->is_skipping) {
        put_rust_bytes(printer, identifier.bytes, identifier.length);
        return;
    }
    uint32_t *characters = attempt->workspace;
    SCI_ASSERT(attempt->workspace_bytes >= PUNYCODE_MAX_CHARACTERS * sizeof *characters);
    uint32_t count = decode_punycode(identifier, characters);
    if (count == 0)
        sci_refuse_name(attempt);
    for (uint32_t i = 0; i < count; i++)
        put_code_point(attempt, characters[i]);
}

/* ---- Back references and lists ---- */

struct rust_backref {
    const char *target, *after;
};

/* After B: base-62-number, the offset of an earlier part. Moves there, unless there is nothing to
 * print. Then the target is NULL. */
static struct rust_backref follow_backref(struct rust_printer *printer)
{
    struct sci_attempt *attempt = printer->attempt;
    const char *base = attempt->name + sizeof "_R" - 1, *tag = attempt->next - 1;
    uint64_t offset = read_base_62_number(attempt);
    if (offset >= (uint64_t)(tag - base))
        sci_refuse_name(attempt);
    if (printer->is_skipping || sci_has_failed(attempt))
        return (struct rust_backref){0};
    struct rust_backref backref = {base + offset, attempt->next};
    attempt->next = backref.target;
    return backref;
}

/* Each byte that was read again counts as a step, since it may have printed nothing. */
static void return_from_backref(struct sci_attempt *attempt, struct rust_backref backref)
{
    if (sci_has_failed(attempt))
        return;
    attempt->steps_left -= (int32_t)(attempt->next - backref.target);
    attempt->next = backref.after;
}

static void print_backref(struct rust_printer *printer, rust_production *print,
                          enum rust_context context)
{
    struct rust_backref backref = follow_backref(printer);
    if (backref.target) {
        print(printer, context);
        return_from_backref(printer->attempt, backref);
    }
}

/* Prints items with commas between them, up to an E. Returns how many there were. */
static size_t print_rust_list(struct rust_printer *printer, rust_production *print_item,
                              enum rust_context context)
{
    size_t count = 0;
    for (; sci_until(printer->attempt, "E"); count++) {
        if (count > 0)
            RUST_PUT(printer, ", ");
        print_item(printer, context);
    }
    return count;
}

static void print_rust_tuple(struct rust_printer *printer, rust_production *print_item,
                             enum rust_context context)
{
    RUST_PUT(printer, "(");
    if (print_rust_list(printer, print_item, context) == 1)
        RUST_PUT(printer, ",");
    RUST_PUT(printer, ")");
}

/* ---- Lifetimes ---- */

/* 0 is a lifetime that was erased. The others count outwards through the binders. */
static void print_lifetime(struct rust_printer *printer, uint64_t index)
{
    if (printer->is_skipping)
        return;
    if (index > printer->bound_lifetime_count)
        sci_refuse_name(printer->attempt);
    uint64_t depth = printer->bound_lifetime_count - index;
    char name[] = {'\'', index > 0 && depth < 26 ? (char)('a' + depth) : '_'};
    put_rust_bytes(printer, name, sizeof name);
    if (index > 0 && depth >= 26)
        put_rust_decimal(printer, depth);
}

/* binder: [G base-62-number]. The caller restores bound_lifetime_count where the binder ends. */
static void print_binder(struct rust_printer *printer)
{
    uint64_t count = read_tagged_number(printer->attempt, "G");
    if (count == 0 || printer->is_skipping)
        return;
    RUST_PUT(printer, "for<");
    for (uint64_t i = 0; i < count && sci_take_step(printer->attempt); i++) {
        if (i > 0)
            RUST_PUT(printer, ", ");
        printer->bound_lifetime_count++;
        print_lifetime(printer, 1);
    }
    RUST_PUT(printer, "> ");
}

/* ---- Paths ---- */

static void skip_rust_path(struct rust_printer *printer)
{
    bool was_skipping = printer->is_skipping;
    printer->is_skipping = true;
    print_rust_path(printer, IN_TYPE);
    printer->is_skipping = was_skipping;
}

/* generic-arg: L lifetime | K const | type */
static void print_generic_arg(struct rust_printer *printer, enum rust_context context)
{
    if (sci_accept(printer->attempt, "L"))
        print_lifetime(printer, read_base_62_number(printer->attempt));
    else if (sci_accept(printer->attempt, "K"))
        print_rust_const(printer, context);
    else
        print_rust_type(printer, context);
}

/* After N: namespace path identifier. An upper-case namespace holds things with no name. */
static void print_nested_path(struct rust_printer *printer, enum rust_context context)
{
    char namespace_tag = sci_take_letter(printer->attempt);
    if (!sci_is_lower(namespace_tag) && !sci_is_upper(namespace_tag))
        sci_refuse_name(printer->attempt);
    print_rust_path(printer, context);
    uint64_t disambiguator = read_tagged_number(printer->attempt, "s");
    struct rust_identifier name = read_rust_identifier(printer->attempt);
    if (sci_is_lower(namespace_tag)) {
        if (name.length > 0)
            RUST_PUT(printer, "::");
        print_rust_identifier(printer, name);
        return;
    }
    RUST_PUT(printer, "::{");
    if (namespace_tag == 'C')
        RUST_PUT(printer, "closure");
    else if (namespace_tag == 'S')
        RUST_PUT(printer, "shim");
    else
        put_rust_bytes(printer, &namespace_tag, 1);
    if (name.length > 0)
        RUST_PUT(printer, ":");
    print_rust_identifier(printer, name);
    RUST_PUT(printer, "#");
    put_rust_decimal(printer, disambiguator);
    RUST_PUT(printer, "}");
}

/* path: crate-root | nested-path | inherent-impl | trait-impl | trait-definition | generic-args
 *     | backref */
static void print_rust_path(struct rust_printer *printer, enum rust_context context)
{
    struct sci_attempt *attempt = printer->attempt;
    if (!sci_may_recurse(attempt))
        return;
    char tag = sci_take_letter(attempt);
    switch (tag) {
    case 'C':
        read_tagged_number(attempt, "s");
        print_rust_identifier(printer, read_rust_identifier(attempt));
        break;
    case 'N':
        print_nested_path(printer, context);
        break;
    case 'M': /* impl-path type */
    case 'X': /* impl-path type trait */
    case 'Y': /* type trait */
        if (tag != 'Y') {
            read_tagged_number(attempt, "s");
            skip_rust_path(printer);
        }
        RUST_PUT(printer, "<");
        print_rust_type(printer, IN_TYPE);
        if (tag != 'M') {
            RUST_PUT(printer, " as ");
            print_rust_path(printer, IN_TYPE);
        }
        RUST_PUT(printer, ">");
        break;
    case 'I':
        print_rust_path(printer, context);
        if (context == IN_VALUE)
            RUST_PUT(printer, "::");
        RUST_PUT(printer, "<");
        print_rust_list(printer, print_generic_arg, IN_TYPE);
        RUST_PUT(printer, ">");
        break;
    case 'B':
        print_backref(printer, print_rust_path, context);
        break;
    default:
        sci_refuse_name(attempt);
    }
}

/* ---- Types ---- */

/* Returns the name of a basic-type, or an empty string. */
static const char *basic_type_name(char tag)
{
    static const char *const names['z' + 1] = {
        ['a'] = "i8",  ['b'] = "bool", ['c'] = "char",  ['d'] = "f64",   ['e'] = "str",
        ['f'] = "f32", ['h'] = "u8",   ['i'] = "isize", ['j'] = "usize", ['l'] = "i32",
        ['m'] = "u32", ['n'] = "i128", ['o'] = "u128",  ['p'] = "_",     ['s'] = "i16",
        ['t'] = "u16", ['u'] = "()",   ['v'] = "...",   ['x'] = "i64",   ['y'] = "u64",
        ['z'] = "!",
    };
    return sci_is_lower(tag) && names[(size_t)tag] ? names[(size_t)tag] : "";
}

/* After K: C | undisambiguated-identifier, in which `_` stands for `-` */
static void print_rust_abi(struct rust_printer *printer)
{
    struct rust_identifier abi = {"C", 1, false};
    if (!sci_accept(printer->attempt, "C"))
        abi = read_rust_identifier(printer->attempt);
    if (abi.length == 0 || abi.is_punycode)
        sci_refuse_name(printer->attempt);
    RUST_PUT(printer, "extern \"");
    for (uint32_t i = 0; i < abi.length; i++)
        put_rust_bytes(printer, abi.bytes[i] == '_' ? "-" : &abi.bytes[i], 1);
    RUST_PUT(printer, "\" ");
}

/* After F: [binder] [U] [K abi] {type} E type */
static void print_fn_sig(struct rust_printer *printer)
{
    uint64_t outer_count = printer->bound_lifetime_count;
    print_binder(printer);
    if (sci_accept(printer->attempt, "U"))
        RUST_PUT(printer, "unsafe ");
    if (sci_accept(printer->attempt, "K"))
        print_rust_abi(printer);
    RUST_PUT(printer, "fn(");
    print_rust_list(printer, print_rust_type, IN_TYPE);
    RUST_PUT(printer, ")");
    if (!sci_accept(printer->attempt, "u")) {
        RUST_PUT(printer, " -> ");
        print_rust_type(printer, IN_TYPE);
    }
    printer->bound_lifetime_count = outer_count;
}

/* Prints a path, but leaves its generic arguments open for more. Returns true if it has any. */
static bool print_open_path(struct rust_printer *printer)
{
    if (!sci_may_recurse(printer->attempt))
        return false;
    if (sci_accept(printer->attempt, "B")) {
        struct rust_backref backref = follow_backref(printer);
        if (!backref.target)
            return false;
        bool is_open = print_open_path(printer);
        return_from_backref(printer->attempt, backref);
        return is_open;
    }
    bool has_arguments = sci_accept(printer->attempt, "I");
    print_rust_path(printer, IN_TYPE);
    if (has_arguments) {
        RUST_PUT(printer, "<");
        print_rust_list(printer, print_generic_arg, IN_TYPE);
    }
    return has_arguments;
}

/* dyn-trait: path {p undisambiguated-identifier (type | K const)} */
static void print_dyn_trait(struct rust_printer *printer)
{
    bool is_open = print_open_path(printer);
    for (; sci_accept(printer->attempt, "p"); is_open = true) {
        if (is_open)
            RUST_PUT(printer, ", ");
        else
            RUST_PUT(printer, "<");
        print_rust_identifier(printer, read_rust_identifier(printer->attempt));
        RUST_PUT(printer, " = ");
        print_generic_arg(printer, IN_TYPE);
    }
    if (is_open)
        RUST_PUT(printer, ">");
}

/* After D: [binder] {dyn-trait} E lifetime */
static void print_dyn_bounds(struct rust_printer *printer)
{
    uint64_t outer_count = printer->bound_lifetime_count;
    RUST_PUT(printer, "dyn ");
    print_binder(printer);
    for (bool is_first = true; sci_until(printer->attempt, "E"); is_first = false) {
        if (!is_first)
            RUST_PUT(printer, " + ");
        print_dyn_trait(printer);
    }
    printer->bound_lifetime_count = outer_count;
    sci_expect(printer->attempt, "L");
    uint64_t lifetime = read_base_62_number(printer->attempt);
    if (lifetime != 0) {
        RUST_PUT(printer, " + ");
        print_lifetime(printer, lifetime);
    }
}

/* pattern: R const const | O {pattern} E | N */
static void print_rust_pattern(struct rust_printer *printer)
{
    if (!sci_may_recurse(printer->attempt))
        return;
    if (sci_accept(printer->attempt, "R")) {
        print_rust_const(printer, IN_TYPE);
        RUST_PUT(printer, "..=");
        print_rust_const(printer, IN_TYPE);
    } else if (sci_accept(printer->attempt, "O")) {
        print_rust_pattern(printer);
        while (sci_until(printer->attempt, "E")) {
            RUST_PUT(printer, " | ");
            print_rust_pattern(printer);
        }
    } else {
        sci_expect(printer->attempt, "N");
        RUST_PUT(printer, "!null");
    }
}

/* After R or Q: [lifetime] type */
static void print_ref_type(struct rust_printer *printer, bool is_mutable)
{
    RUST_PUT(printer, "&");
    uint64_t lifetime =
        sci_accept(printer->attempt, "L") ? read_base_62_number(printer->attempt) : 0;
    if (lifetime != 0) {
        print_lifetime(printer, lifetime);
        RUST_PUT(printer, " ");
    }
    if (is_mutable)
        RUST_PUT(printer, "mut ");
    print_rust_type(printer, IN_TYPE);
}

static void print_rust_type(struct rust_printer *printer, enum rust_context context)
{
    if (!sci_may_recurse(printer->attempt))
        return;
    const char *start = printer->attempt->next;
    char tag = sci_take_letter(printer->attempt);
    switch (tag) {
    case 'R':
    case 'Q':
        print_ref_type(printer, tag == 'Q');
        break;
    case 'P':
        RUST_PUT(printer, "*const ");
        print_rust_type(printer, context);
        break;
    case 'O':
        RUST_PUT(printer, "*mut ");
        print_rust_type(printer, context);
        break;
    case 'A':
    case 'S':
        RUST_PUT(printer, "[");
        print_rust_type(printer, context);
        if (tag == 'A') {
            RUST_PUT(printer, "; ");
            print_rust_const(printer, IN_VALUE);
        }
        RUST_PUT(printer, "]");
        break;
    case 'T':
        print_rust_tuple(printer, print_rust_type, context);
        break;
    case 'F':
        print_fn_sig(printer);
        break;
    case 'D':
        print_dyn_bounds(printer);
        break;
    case 'W':
        print_rust_type(printer, context);
        RUST_PUT(printer, " is ");
        print_rust_pattern(printer);
        break;
    case 'B':
        print_backref(printer, print_rust_type, context);
        break;
    default: {
        const char *name = basic_type_name(tag);
        if (name[0] != '\0') {
            put_rust_bytes(printer, name, sci_string_length(name));
        } else {
            printer->attempt->next = start;
            print_rust_path(printer, context);
        }
    }
    }
}

/* ---- Constants ---- */

struct rust_hex_digits {
    const char *first;
    size_t count;
};

/* {hex-digit} _ */
static struct rust_hex_digits read_const_data(struct sci_attempt *attempt)
{
    struct rust_hex_digits digits = {attempt->next, 0};
    for (; is_lower_hex(*attempt->next); attempt->next++)
        digits.count++;
    sci_expect(attempt, "_");
    return digits;
}

/* Returns false if the number takes more than 64 bits. */
static bool const_data_fits(struct rust_hex_digits digits, uint64_t *value)
{
    size_t zeros = 0;
    while (zeros < digits.count && digits.first[zeros] == '0')
        zeros++;
    if (digits.count - zeros > 16)
        return false;
    *value = value_of_hex(digits.first + zeros, digits.count - zeros);
    return true;
}

static void print_const_integer(struct rust_printer *printer)
{
    struct rust_hex_digits digits = read_const_data(printer->attempt);
    uint64_t value;
    if (const_data_fits(digits, &value)) {
        put_rust_decimal(printer, value);
    } else {
        RUST_PUT(printer, "0x");
        put_rust_bytes(printer, digits.first, digits.count);
    }
}

/* Prints a character as it would stand between `quote`s in source code. */
static void print_quoted_character(struct rust_printer *printer, uint32_t value, char quote)
{
    static const char escapes[] = {['\0'] = '0', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    char escape = value < sizeof escapes ? escapes[value] : '\0';
    if (value == '\\' || value == (uint8_t)quote)
        escape = (char)value;
    if (escape) {
        put_rust_bytes(printer, (const char[]){'\\', escape}, 2);
    } else if (is_control_character(value)) {
        static const char hex[] = "0123456789abcdef";
        RUST_PUT(printer, "\\u{");
        put_rust_bytes(printer, &hex[value / 16], value >= 16);
        put_rust_bytes(printer, &hex[value % 16], 1);
        RUST_PUT(printer, "}");
    } else if (!printer->is_skipping) {
        put_code_point(printer->attempt, value);
    }
}

/* After b or c. */
static void print_const_bool_or_char(struct rust_printer *printer, bool is_bool)
{
    uint64_t value;
    if (!const_data_fits(read_const_data(printer->attempt), &value) ||
        (is_bool ? value > 1 : !is_unicode_scalar(value))) {
        sci_refuse_name(printer->attempt);
    } else if (!is_bool) {
        RUST_PUT(printer, "'");
        print_quoted_character(printer, (uint32_t)value, '\'');
        RUST_PUT(printer, "'");
    } else if (value) {
        RUST_PUT(printer, "true");
    } else {
        RUST_PUT(printer, "false");
    }
}

/* After e: the bytes of UTF-8, as pairs of digits. */
static void print_const_string(struct rust_printer *printer)
{
    struct rust_hex_digits digits = read_const_data(printer->attempt);
    RUST_PUT(printer, "\"");
    for (size_t done = 0; done < digits.count && sci_take_step(printer->attempt);) {
        char bytes[5] = {0};
        for (size_t i = 0; i < 4 && done + 2 * i + 2 <= digits.count; i++)
            bytes[i] = (char)value_of_hex(digits.first + done + 2 * i, 2);
        uint32_t value = 0;
        size_t size = bytes[0] ? sci_utf8_decode(bytes, &value) : 1;
        if (size == 0 || digits.count % 2)
            sci_refuse_name(printer->attempt);
        print_quoted_character(printer, value, '"');
        done += 2 * size;
    }
    RUST_PUT(printer, "\"");
}

/* identifier const */
static void print_const_field(struct rust_printer *printer, enum rust_context context)
{
    read_tagged_number(printer->attempt, "s");
    print_rust_identifier(printer, read_rust_identifier(printer->attempt));
    RUST_PUT(printer, ": ");
    print_rust_const(printer, context);
}

/* After V: path (U | T {const} E | S {identifier const} E) */
static void print_const_variant(struct rust_printer *printer)
{
    print_rust_path(printer, IN_VALUE);
    if (sci_accept(printer->attempt, "T")) {
        RUST_PUT(printer, "(");
        print_rust_list(printer, print_rust_const, IN_VALUE);
        RUST_PUT(printer, ")");
    } else if (sci_accept(printer->attempt, "S")) {
        RUST_PUT(printer, " { ");
        print_rust_list(printer, print_const_field, IN_VALUE);
        RUST_PUT(printer, " }");
    } else {
        sci_expect(printer->attempt, "U");
    }
}

/* The constants that are no literals. */
static void print_const_expression(struct rust_printer *printer, char tag)
{
    switch (tag) {
    case 'e':
        RUST_PUT(printer, "*");
        print_const_string(printer);
        break;
    case 'R':
    case 'Q':
        RUST_PUT(printer, "&");
        if (tag == 'Q')
            RUST_PUT(printer, "mut ");
        print_rust_const(printer, IN_VALUE);
        break;
    case 'A':
        RUST_PUT(printer, "[");
        print_rust_list(printer, print_rust_const, IN_VALUE);
        RUST_PUT(printer, "]");
        break;
    case 'T':
        print_rust_tuple(printer, print_rust_const, IN_VALUE);
        break;
    case 'V':
        print_const_variant(printer);
        break;
    default:
        sci_refuse_name(printer->attempt);
    }
}

/* const: type const-data | p | backref */
static void print_rust_const(struct rust_printer *printer, enum rust_context context)
{
    struct sci_attempt *attempt = printer->attempt;
    if (!sci_may_recurse(attempt))
        return;
    char tag = sci_take_letter(attempt), first_of_type = basic_type_name(tag)[0];
    if (first_of_type == 'i' || first_of_type == 'u') {
        if (first_of_type == 'i' && sci_accept(attempt, "n"))
            RUST_PUT(printer, "-");
        print_const_integer(printer);
    } else if (tag == 'b' || tag == 'c') {
        print_const_bool_or_char(printer, tag == 'b');
    } else if (tag == 'R' && sci_accept(attempt, "e")) {
        print_const_string(printer);
    } else if (tag == 'p') {
        RUST_PUT(printer, "_");
    } else if (tag == 'B') {
        print_backref(printer, print_rust_const, context);
    } else {
        if (context == IN_TYPE)
            RUST_PUT(printer, "{");
        print_const_expression(printer, tag);
        if (context == IN_TYPE)
            RUST_PUT(printer, "}");
    }
}

/* symbol-name: _R path [instantiating-crate] [vendor-specific-suffix] */
void sci_demangle_rust_v0(struct sci_attempt *attempt)
{
    struct rust_printer printer = {.attempt = attempt};
    sci_expect(attempt, "_R");
    print_rust_path(&printer, IN_VALUE);
    if (sci_is_upper(*attempt->next))
        skip_rust_path(&printer);
    print_rust_suffix(attempt);
}
