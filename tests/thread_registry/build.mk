# The programs replace malloc or load many copies of the library, which no sanitizer allows. So
# they link a build of the library that has fixed flags.
REGISTRY_PROGRAMS := $(addprefix $(BUILD)/tests/programs/registry_, \
    host plugin.so tls_plugin.so thread_local static)
REGISTRY_PROGRAM_FLAGS := -O2 -g -D_GNU_SOURCE -Iinclude $(WARNINGS) -pthread

$(BUILD)/tests/programs/registry_host: tests/programs/registry_host.c $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(REGISTRY_PROGRAM_FLAGS) -fno-builtin $^ -o $@

$(BUILD)/tests/programs/registry_static: tests/programs/registry_static.c $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(REGISTRY_PROGRAM_FLAGS) -static $^ -o $@

$(BUILD)/tests/programs/registry_%.so: tests/programs/registry_%.c $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(REGISTRY_PROGRAM_FLAGS) -fPIC -shared $^ -o $@

$(BUILD)/tests/programs/registry_thread_local: tests/programs/registry_thread_local.cpp \
    $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(REGISTRY_PROGRAM_FLAGS) $^ -o $@

test-thread_registry: $(REGISTRY_PROGRAMS)
