DEMANGLE_CHECK := $(BUILD)/check/demangle
DEMANGLE_COMPILERS ?= g++ clang++-22
SYSTEM_LIBRARIES = /usr/lib/$(shell gcc -print-multiarch)
# Every exported name of these must print exactly as c++filt prints it.
DEMANGLE_EXACT ?= $(shell g++ -print-file-name=libstdc++.so.6) $(SYSTEM_LIBRARIES)/libLLVM-22.so
# These have local names too, some of which c++filt gets wrong: see docs/demangling.md.
DEMANGLE_OTHERS ?= $(wildcard $(shell g++ -print-file-name=libstdc++.a) \
    $(shell g++ -print-prog-name=cc1plus) $(shell command -v node) \
    $(addprefix $(SYSTEM_LIBRARIES)/,libclang-cpp.so.22.1 libabsl_flags_parse.a libicui18n.a))

$(PROGRAMS)/demangle_lines: $(LIBRARY)

$(DEMANGLE_CHECK)/%.o: tests/demangle/programs/mangled_names.cpp
	@mkdir -p $(@D)
	$* -std=c++20 -w -c $< -o $@

# A compiler's input, odd on purpose, and in a C++ that is newer than clang-tidy reads.
tidy/tests/demangle/programs/mangled_names.cpp: ;

.PHONY: check-demangle
check-demangle: ## Compare sc_demangle with c++filt on the names in real binaries
check-demangle: $(PROGRAMS)/demangle_lines $(DEMANGLE_COMPILERS:%=$(DEMANGLE_CHECK)/%.o)
	@sh tests/demangle/compare.sh $< 100 $(DEMANGLE_EXACT)
	@sh tests/demangle/compare.sh $< 99 $(DEMANGLE_OTHERS) $(filter %.o,$^)

# One seed for each mangled name in the tests.
$(BUILD)/seeds/demangle: $(wildcard tests/demangle/*.c)
	@rm -rf $@ && mkdir -p $@
	@grep -oh '"_Z[^"]*' $^ | awk '{ f = "$@/" NR; printf "%s", substr($$0, 2) > f; close(f) }'

fuzz_bytes.demangle := 2048
