DEMANGLE_CHECK := $(BUILD)/check/demangle
DEMANGLE_COMPILERS ?= g++ clang++-22
SYSTEM_LIBRARIES = /usr/lib/$(shell gcc -print-multiarch)
# Every exported name of these must print exactly as c++filt prints it.
DEMANGLE_EXACT ?= $(shell g++ -print-file-name=libstdc++.so.6) $(SYSTEM_LIBRARIES)/libLLVM-22.so
# These have local names too, some of which c++filt gets wrong: see src/demangle/itanium.c.
DEMANGLE_OTHERS ?= $(wildcard $(shell g++ -print-file-name=libstdc++.a) \
    $(shell g++ -print-prog-name=cc1plus) $(shell command -v node) \
    $(addprefix $(SYSTEM_LIBRARIES)/,libclang-cpp.so.22.1 libabsl_flags_parse.a libicui18n.a))
DEMANGLE_BUILT := $(DEMANGLE_COMPILERS:%=$(DEMANGLE_CHECK)/%.o)
DEMANGLE_RUST ?= $(shell root=$$(rustc --print sysroot); \
    ls $$root/lib/librustc_driver-*.so $$root/lib/rustlib/$(ARCH)-*-gnu/lib/libstd-*.so)
DEMANGLE_RUST_BUILT := $(DEMANGLE_CHECK)/rust-v0 $(DEMANGLE_CHECK)/rust-legacy

$(PROGRAMS)/demangle_lines: $(LIBRARY)

$(DEMANGLE_CHECK)/%.o: tests/demangle/programs/mangled_names.cpp
	@mkdir -p $(@D)
	$* -std=c++2b -w -c $< -o $@

$(DEMANGLE_RUST_BUILT): $(DEMANGLE_CHECK)/rust-%: tests/demangle/programs/rustc_demangle.rs
	@mkdir -p $(@D)
	RUSTC_BOOTSTRAP=1 rustc --edition 2021 -Zunstable-options -Csymbol-mangling-version=$* $< -o $@

# A compiler's input, odd on purpose, and in a C++ that is newer than clang-tidy reads.
tidy/tests/demangle/programs/mangled_names.cpp: ;

compare_names = @RESULTS=$(DEMANGLE_CHECK)/$(1) sh tests/demangle/compare.sh

.PHONY: check-demangle check-demangle-cxx check-demangle-rust
check-demangle: check-demangle-cxx check-demangle-rust ## Compare with c++filt, llvm-cxxfilt and rustc-demangle on real binaries
check-demangle-cxx: $(PROGRAMS)/demangle_lines $(DEMANGLE_BUILT)
	$(call compare_names,gnu) _Z $< 'c++filt --no-recurse-limit' 100 $(DEMANGLE_EXACT)
	$(call compare_names,gnu) _Z $< 'c++filt --no-recurse-limit' 99 $(DEMANGLE_OTHERS) $(DEMANGLE_BUILT)
	$(call compare_names,llvm) _Z '$< llvm' llvm-cxxfilt-22 99 $(DEMANGLE_EXACT) $(DEMANGLE_OTHERS) $(DEMANGLE_BUILT)
check-demangle-rust: $(PROGRAMS)/demangle_lines $(DEMANGLE_RUST_BUILT)
	$(call compare_names,rust) '_R|_ZN.*17h' $< $(word 2,$^) 100 $(DEMANGLE_RUST) $(DEMANGLE_RUST_BUILT)

# It times the names that the check leaves behind.
LLVM_DEMANGLE := $(wildcard /usr/lib/llvm-22/lib/libLLVMDemangle.a)
BENCHMARKS += $(if $(LLVM_DEMANGLE),demangle)
flags.demangle := -isystem /usr/lib/llvm-22/include
tidy/tests/bench/demangle.cpp: FILE_FLAGS := $(flags.demangle)
$(PROGRAMS)/demangle: $(MEASURE) $(LIBRARY) $(LLVM_DEMANGLE)
bench-demangle: $(PROGRAMS)/demangle
	@$(MAKE) -s check-demangle > /dev/null
	@$< $(DEMANGLE_CHECK)/gnu/*.names $(DEMANGLE_CHECK)/rust/lib*.names

# One seed for each mangled name in the tests.
$(BUILD)/seeds/demangle: $(wildcard tests/demangle/*.c)
	@rm -rf $@ && mkdir -p $@
	@grep -oh '"_[ZR][^"]*' $^ | awk '{ f = "$@/" NR; printf "%s", substr($$0, 2) > f; close(f) }'

fuzz_bytes.demangle := 2048
