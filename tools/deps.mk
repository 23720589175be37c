# Debian packages, by what needs them.

TEST_PACKAGES := libcriterion-dev g++
CHECK_PACKAGES := clang-22 lld-22 llvm-22 libclang-rt-22-dev clang-format-14 clang-tidy-14 spin \
    gdb strace libc6-dbg dwz libunwind-dev libtcc-dev libluajit-5.1-dev luajit libboost-context-dev \
    musl-tools gcc-i686-linux-gnu libc6-dev-i386-cross g++-aarch64-linux-gnu libc6-dev-arm64-cross \
    qemu-user cmake pkg-config python3 xz-utils
BENCH_PACKAGES := libnsync-dev libabsl-dev heaptrack

# zig, which links for macOS, is not in Debian. It is kept outside the checkout.
ZIG_FOLDER := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sancommon/zig
ZIG ?= $(or $(shell command -v zig),$(ZIG_FOLDER)/bin/zig)

.PHONY: deps deps-all
deps: ## Install what `make test` needs, on Debian
	@tools/install-packages $(TEST_PACKAGES)

deps-all: ## Also install what the checks and benchmarks need
	@tools/install-packages $(TEST_PACKAGES) $(CHECK_PACKAGES) $(BENCH_PACKAGES)
	@command -v $(ZIG) >/dev/null || micromamba create -q -y -p $(ZIG_FOLDER) -c conda-forge zig=0.15
