# The tests, with the oldest and newest toolchains that are supported. See `prepare`.

TOOLCHAINS := gcc-16 gcc-8 clang-23 clang-13 glibc-2.17 glibc-2.28 glibc-2.39 linker-lld linker-mold
.PHONY: check-toolchains $(TOOLCHAINS:%=check-toolchain-%)
check-toolchains: $(TOOLCHAINS:%=check-toolchain-%) ## Test with other compilers, libcs and linkers; check-toolchain-NAME does one

# Debian's Criterion needs Debian's glibc, so the other glibcs are tested as ports.
OTHER_GLIBC = TRAITS=other-glibc,$* $(call without_programs,$(BUILD)/$*,unwind_linked-static_pie)
ifneq ($(findstring other-glibc,$(TRAITS)),)
TEST_FLAGS += -isystem tests/toolchains/old_glibc -include names.h
endif
# The oldest glibc is tested with the system calls of the oldest kernel.
ifneq ($(findstring glibc-2.17,$(TRAITS)),)
TEST_RUNNER := $(PROGRAMS)/old_kernel $(TEST_RUNNER)
$(SUITES:%=test-%): $(PROGRAMS)/old_kernel
endif

# It writes no standard split DWARF 5, which these tests take apart.
check-toolchain-gcc-8: export TEST_ARGS := --filter '!(split_dwarf/*_version_5_*)'
$(TOOLCHAINS:%=check-toolchain-%): check-toolchain-%:
	@tests/toolchains/prepare $* $(BUILD)/$*/bin '$(TOOL_CACHE)'
	+PATH="$(abspath $(BUILD)/$*/bin):$$PATH" FEWER_REPEATS=1 $(MAKE) BUILD=$(BUILD)/$* ASSERTIONS=1 \
	    CC=cc CXX=c++ $(if $(filter glibc-%,$*),$(OTHER_GLIBC)) all test
