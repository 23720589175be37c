# Formatting, clang-tidy, strict warnings and layers. FILES narrows the first two to some files.

CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
FILES ?= $(shell find include src tests examples -name '*.[ch]' -o -name '*.cpp')
TIDY_FLAGS = $(if $(filter %.cpp,$*),-std=c++17 $(filter-out -std=%,$(TEST_FLAGS)),$(TEST_FLAGS))
# How far the analyzer follows each function's paths. Its own default is 225000.
TIDY_NODES ?= 20000
TIDY_LIMITS := -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) -fno-caret-diagnostics

.PHONY: format lint lint-format lint-layers lint-tidy lint-warnings
format: ## Format all code
	$(CLANG_FORMAT) -i $(FILES)

lint: lint-format lint-layers lint-tidy lint-warnings ## Check formatting, include order, clang-tidy and strict warnings

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(FILES)

lint-layers:
	@tools/check-layers

# These need Apple's headers. check-ports compiles them with strict warnings.
MACOS_ONLY := $(patsubst %,src/platform/darwin/%.c,memory output threads)
lint-tidy: $(addprefix tidy/,$(filter-out %.h $(MACOS_ONLY),$(FILES)))
tidy/%: FORCE
	@$(CLANG_TIDY) --quiet $* -- $(TIDY_FLAGS) $(TIDY_LIMITS) $(FILE_FLAGS)

lint-warnings:
	@$(MAKE) -s all BUILD=$(BUILD)/strict-gcc CC=gcc CFLAGS='-O2 $(STRICT_WARNINGS)'
	@$(MAKE) -s all BUILD=$(BUILD)/strict-clang CC=clang-22 CFLAGS='-O2 $(STRICT_WARNINGS)'
