# Debian 12 packages, by what needs them.

TEST_PACKAGES := gcc g++ libcriterion-dev
LINT_PACKAGES := clang-22 clang-format-14 clang-tidy-14
PORT_PACKAGES := musl-tools gcc-i686-linux-gnu libc6-dev-i386-cross g++-aarch64-linux-gnu \
    libc6-dev-arm64-cross qemu-user
# A node from elsewhere will do, and Debian's might conflict with it.
CHECK_PACKAGES = lld-22 llvm-22 libclang-rt-22-dev git cmake pkg-config spin gdb strace valgrind \
    linux-perf libc6-dbg dwz zlib1g-dev libunwind-dev libtcc-dev libluajit-5.1-dev luajit \
    libboost-context-dev python3 xz-utils $(if $(shell command -v node),,nodejs)
BENCH_PACKAGES := libnsync-dev libabsl-dev heaptrack

# zig, which links for macOS, is not in Debian. It is kept outside the checkout.
ZIG_FOLDER := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sancommon/zig
ZIG ?= $(or $(shell command -v zig),$(ZIG_FOLDER)/bin/zig)

.PHONY: deps deps-all
deps: ## Install what `make test` needs, on Debian
	@tools/install-packages $(TEST_PACKAGES)

deps-all: ## Also install what the checks and benchmarks need
	@tools/install-packages $(TEST_PACKAGES) $(LINT_PACKAGES) $(PORT_PACKAGES) $(CHECK_PACKAGES) \
	    $(BENCH_PACKAGES)
	@command -v $(ZIG) >/dev/null || micromamba create -q -y -p $(ZIG_FOLDER) -c conda-forge zig=0.15 || \
	    { echo 'The macOS port needs zig 0.15. Put it on PATH, or install micromamba.' >&2; exit 1; }
