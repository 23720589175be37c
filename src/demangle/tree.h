/* A parsed name, and the two passes over it. Neither pass recurses: each keeps its own stack in
 * memory that the caller gives it, so the machine's stack use does not depend on the name. */
#ifndef SCI_DEMANGLE_TREE_H
#define SCI_DEMANGLE_TREE_H

#include "demangle/grammar.h"

enum {
    CXX_MAX_NAME_BYTES = UINT16_MAX,
    CXX_MAX_OUTPUT_BYTES = 256 * 1024,
    /* Substitutions can double a name again and again, even while it prints nothing. */
    CXX_MAX_VISITS = 512 * 1024,
};

/* The index of a node. Node 0 has the form NONE and prints nothing. */
typedef uint16_t cxx_id;

/* A substitution shares a node. Operands are older than their node, so there is no cycle. */
struct cxx_node {
    cxx_form form;
    union {
        cxx_id operands[3];
        struct {
            cxx_id item, rest;
        } list;
        struct {
            uint16_t offset, length; /* In the mangled name. */
        } text;
        struct {
            uint16_t number; /* Of a NUMBER; the index of an OPERATOR or a PARAMETER. */
            uint16_t level;  /* Of a PARAMETER, in nested template heads. */
        } leaf;
    };
};

struct cxx_tree {
    const char *mangled, *end;
    struct cxx_node *nodes;
    uint16_t node_capacity;
    cxx_id root;
    /* For each pass's stacks in turn. Aligned as a node is. */
    void *scratch;
    size_t scratch_bytes;
};

enum cxx_outcome { CXX_UNDERSTOOD, CXX_REFUSED, CXX_OUT_OF_ROOM };

/* Where the text goes. `length` counts on past `capacity`. */
struct cxx_output {
    char *text;
    size_t capacity, length;
};

/* Fills in the nodes and the root. */
enum cxx_outcome sci_cxx_parse(struct cxx_tree *tree);
/* Writes no terminator. */
enum cxx_outcome sci_cxx_print(const struct cxx_tree *tree, struct cxx_output *output);

#endif
