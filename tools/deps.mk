# Debian 12 packages, by what needs them.

TEST_PACKAGES := gcc g++ libcriterion-dev
LINT_PACKAGES := clang-22 clang-format-14 clang-tidy-14
PORT_PACKAGES := musl-tools gcc-i686-linux-gnu libc6-dev-i386-cross g++-aarch64-linux-gnu \
    libc6-dev-arm64-cross qemu-user
CHECK_PACKAGES := lld-22 llvm-22 libclang-rt-22-dev git cmake pkg-config spin gdb strace libc6-dbg \
    dwz zlib1g-dev libunwind-dev libtcc-dev python3 xz-utils
# Hosts and peers, for the long checks and the benchmarks. A node or go from elsewhere will do.
OUTSIDE_PACKAGES = luajit libboost-context-dev valgrind linux-perf heaptrack libnsync-dev \
    libabsl-dev $(if $(shell command -v node),,nodejs) $(if $(shell command -v go),,golang-go)

# zig, which links for macOS, is not in Debian. It is kept outside the checkout.
ZIG_FOLDER := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sancommon/zig
ZIG ?= $(or $(shell command -v zig),$(ZIG_FOLDER)/bin/zig)

.PHONY: deps deps-ci deps-all
deps: ## Install what `make test` needs, on Debian
	@tools/install-packages $(TEST_PACKAGES)

deps-ci: ## Install what .ci/run needs
	@tools/install-packages $(TEST_PACKAGES) $(LINT_PACKAGES) $(PORT_PACKAGES) $(CHECK_PACKAGES)
	@command -v $(ZIG) >/dev/null || micromamba create -q -y -p $(ZIG_FOLDER) -c conda-forge zig=0.15 || \
	    { echo 'The macOS port needs zig 0.15. Put it on PATH, or install micromamba.' >&2; exit 1; }

deps-all: deps-ci ## Install what every check and benchmark needs
	@tools/install-packages $(OUTSIDE_PACKAGES)
