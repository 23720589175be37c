/* The printer: a stack of frames, each part of the way along the format of one node.
 *
 * A template parameter gets its meaning here, not in the parser. Compilers substitute `T_` for
 * `T_` even when the two belong to different templates, so one node can mean several types. */
#ifndef SCI_DEMANGLE_PRINTER_H
#define SCI_DEMANGLE_PRINTER_H

#include "demangle/tree.h"

/* A pack must not occur outside an expansion. In a fold, it stands for all of its elements. */
enum { CXX_NOT_EXPANDING = UINT16_MAX, CXX_WHOLE_PACK = UINT16_MAX - 1 };
enum { CXX_NO_PACK = -1 };

/* A node, and what its template parameters mean. */
struct cxx_view {
    cxx_id id;
    /* The frame of the ENCODING, TEMPLATE or LAMBDA that they belong to, or 0. */
    uint16_t scope;
    uint16_t pack_index; /* The element that a pack stands for, or one of the two above. */
    uint8_t part;        /* An enum cxx_part. */
    /* A bit for each of CONST, VOLATILE and RESTRICT that is about to be printed anyway. */
    uint8_t outer_qualifiers;
};

/* CXX_INNER_BOUNDS is the right part of an array's element. */
enum cxx_part { CXX_WHOLE, CXX_LEFT, CXX_RIGHT, CXX_INNER_BOUNDS };

struct cxx_frame {
    struct cxx_view view;
    cxx_form form; /* LIST also for the expansion of a pack. */
    bool closes_parenthesis;
    union {
        uint16_t next_format;
        uint16_t printed_count; /* LIST */
    };
    uint16_t remaining; /* LIST: the rest of the list, or the number of elements left to expand. */
};

struct cxx_printer {
    const char *mangled;
    const struct cxx_node *nodes;
    struct cxx_frame *frames, *frame, *last_frame; /* The first, the innermost, and the limit. */
    struct cxx_output output;
    uint32_t visit_count;
    /* Separators wait for the next text, since an empty pack may leave them at a list's end. */
    uint32_t pending_commas;
    char last_letter;
    enum cxx_outcome outcome;
};

/* scopes.c */

/* Returns operand `index` of the view's node, in the same scope. */
SCI_INLINE struct cxx_view cxx_operand(const struct cxx_printer *printer, struct cxx_view view,
                                       unsigned index)
{
    view.id = printer->nodes[view.id].operands[index];
    return view;
}

SCI_INLINE cxx_form cxx_viewed_form(const struct cxx_printer *printer, struct cxx_view view)
{
    return printer->nodes[view.id].form;
}

/* Counts one unit of work. Returns false if the printer has failed, or fails now. */
SCI_INLINE bool cxx_may_visit(struct cxx_printer *printer)
{
    if (SCI_UNLIKELY(++printer->visit_count > CXX_MAX_VISITS))
        printer->outcome = CXX_REFUSED;
    return printer->outcome == CXX_UNDERSTOOD;
}

/* Returns item `index` of a list, or 0. */
cxx_id sci_cxx_item(struct cxx_printer *printer, cxx_id list, unsigned index);
/* Follows template parameters to their arguments. Those of a lambda stay as they are. */
struct cxx_view sci_cxx_resolve(struct cxx_printer *printer, struct cxx_view view);
/* Returns the length of the first pack that the pattern would expand, or CXX_NO_PACK. */
int32_t sci_cxx_pack_length(struct cxx_printer *printer, struct cxx_view pattern);
/* Returns operand `index` of the innermost frame, in the scope that applies to it. */
struct cxx_view sci_cxx_enter_operand(const struct cxx_printer *printer, unsigned index);

/* text.c */

void sci_cxx_put(struct cxx_printer *printer, const char *text, size_t length);
void sci_cxx_put_letter(struct cxx_printer *printer, char letter);
void sci_cxx_put_string(struct cxx_printer *printer, const char *text);
void sci_cxx_put_number(struct cxx_printer *printer, uint32_t number);
/* Most of a name is identifiers such as `a::b::c`, which need no frames. Prints one of those, or
 * returns false for any other node. */
bool sci_cxx_put_plain_name(struct cxx_printer *printer, cxx_id id);
/* Prints a NUMBER, an OPERATOR or a lambda's PARAMETER. */
void sci_cxx_put_leaf(struct cxx_printer *printer, struct cxx_view view);

/* declarators.c */

/* Applies C++'s rules to a reference or a qualifier that a template argument has doubled.
 * Returns the form to print `view` with, or NONE if the view has moved to its operand. */
cxx_form sci_cxx_collapse(struct cxx_printer *printer, struct cxx_view *view);
/* Prints `%(`, `%)` or `%_` for the innermost frame. */
void sci_cxx_put_declarator_mark(struct cxx_printer *printer, char mark, struct cxx_view operand);

#endif
