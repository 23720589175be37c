/* Fuzzes the suppression parser, and matches the input's own tail against what it read. */
#include <sancommon/process.h>
#include <sancommon/suppressions.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char messages[256];
    sc_writer writer = sc_writer_to_buffer(messages, sizeof messages);
    sc_printf(&writer, "%s", ""); /* Maps the thread's own block. */
    size_t before = sc_mapped_bytes();

    sc_suppressions known = {.kinds = size % 2 ? "leak|race" : NULL};
    sc_status status = sc_suppressions_parse(&known, (const char *)bytes, size, &writer);
    assert((status == SC_OK) == (writer.length == 0));
    char *name = strndup((const char *)bytes + size / 2, size - size / 2);
    bool matched = sc_suppressions_match(&known, "leak", name);
    assert(status == SC_OK || !matched);
    size_t length = writer.length;
    sc_print_suppressions(&writer, &known);
    assert(matched == (writer.length > length) && !strchr(messages, '\x1b'));

    free(name);
    sc_suppressions_destroy(&known);
    assert(sc_mapped_bytes() == before);
    return 0;
}
