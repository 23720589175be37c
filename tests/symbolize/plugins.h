/* The builds of tests/symbolize/programs/symbols_plugin.c, and what their frames must be. */
#ifndef TESTS_SYMBOLIZE_PLUGINS_H
#define TESTS_SYMBOLIZE_PLUGINS_H

#include "symbolize/binary.h"

#define PLUGINS BUILD_DIR "/tests/symbolize/plugins/"
#define PLUGIN_SOURCE SOURCE_DIR "/tests/symbolize/programs/symbols_plugin.c"

/* A call in a loaded plugin. */
struct call {
    void *plugin;
    uintptr_t return_address;
    uint64_t offset; /* Of the call's last byte, as the file numbers it. */
};

/* Loads a plugin and runs the function `entry`, which returns the return address of a call. */
struct call run_plugin(const char *path, const char *entry);
/* The offset of the call under `outer`. The plugin does not stay loaded. */
uint64_t offset_of_call(const char *path);

/* Returns the number of the first line in a file that holds `word`. */
unsigned line_with(const char *path, const char *word);
/* True if `place` has the call's three frames, each with its own line. */
bool has_whole_chain(const sc_place *place, const char *entry);
/* True if all that it does say agrees with the chain under `outer`. */
bool has_nothing_wrong(const sc_place *place);
/* True if it has just `entry`, from a symbol table. */
bool has_symbol_only(const sc_place *place, const char *entry);
/* Returns the frames as text, for a failure's message. */
const char *describe(const sc_place *place);

/* Opens a file, looks up one address and closes the file, and asserts that all went well. */
sc_place look_up_in_file(const char *path, uint64_t offset);
/* The same for any binary, through a new cache. */
sc_status look_up_in_binary(struct sci_binary binary, sc_place *place, uint64_t offset);
/* Asserts that a file has the whole chain under `outer` at `offset`, or only that symbol. */
void assert_chain(const char *path, uint64_t offset);
void assert_symbol_only(const char *path, uint64_t offset);
/* Returns the address that nm gives a symbol. */
uint64_t address_of_symbol(const char *path, const char *name);

/* Moves into a new folder, which the next `make test-symbolize` removes. */
void enter_scratch_folder(void);
/* Runs a shell command that must succeed. */
#define shell(...)                                         \
    do {                                                   \
        struct outcome result = run_command(__VA_ARGS__);  \
        cr_assert(succeeded(result), "%s", result.errors); \
    } while (0)

struct bytes {
    uint8_t *at;
    size_t size;
};
/* The caller frees the bytes. A zero follows them. */
struct bytes read_whole_file(const char *path);
void write_whole_file(const char *path, struct bytes bytes);
/* Returns the part of an ELF file that holds a section. */
struct bytes section_of(struct bytes file, const char *name);

#endif
