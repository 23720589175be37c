/* Demangles with a workspace on the stack, and maps a larger one only for a name that fills it. */
#include <sancommon/symbolize.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "demangle/tree.h"

struct small_cxx_workspace {
    struct cxx_node nodes[512];
    uint16_t scratch[1024];
};

/* Only the pages that a name needs are ever touched. */
struct large_cxx_workspace {
    struct cxx_node nodes[UINT16_MAX];
    uint16_t scratch[128 * 1024];
};

static enum cxx_outcome demangle_into(struct cxx_tree *tree, struct cxx_output *output)
{
    enum cxx_outcome outcome = sci_cxx_parse(tree);
    return outcome == CXX_UNDERSTOOD ? sci_cxx_print(tree, output) : outcome;
}

static enum cxx_outcome demangle_large(struct cxx_tree *tree, struct cxx_output *output)
{
    struct large_cxx_workspace *large = sci_map(sizeof *large);
    if (!large)
        return CXX_OUT_OF_ROOM;
    tree->nodes = large->nodes;
    tree->node_capacity = SCI_COUNT(large->nodes);
    tree->scratch = large->scratch;
    tree->scratch_bytes = sizeof large->scratch;
    enum cxx_outcome outcome = demangle_into(tree, output);
    sci_unmap(large, sizeof *large);
    return outcome;
}

static enum cxx_outcome demangle_any(const char *name, struct cxx_output *output)
{
    if (!name || name[0] != '_' || name[1] != 'Z')
        return CXX_REFUSED;
    size_t length = sci_string_length_within(name, CXX_MAX_NAME_BYTES + 1);
    if (length > CXX_MAX_NAME_BYTES)
        return CXX_REFUSED;
    struct small_cxx_workspace small;
    struct cxx_tree tree = {
        .mangled = name,
        .end = name + length,
        .nodes = small.nodes,
        .node_capacity = SCI_COUNT(small.nodes),
        .scratch = small.scratch,
        .scratch_bytes = sizeof small.scratch,
    };
    enum cxx_outcome outcome = demangle_into(&tree, output);
    return outcome == CXX_OUT_OF_ROOM ? demangle_large(&tree, output) : outcome;
}

size_t sc_demangle(const char *name, char *out, size_t capacity)
{
    struct cxx_output output = {.text = out, .capacity = out ? capacity : 0};
    size_t length = demangle_any(name, &output) == CXX_UNDERSTOOD ? output.length : 0;
    if (out && capacity > 0)
        out[SCI_MIN(length, capacity - 1)] = '\0';
    return length;
}
