# The ways to hand the library on: an install, two files for vendoring, and a source archive.

PREFIX ?= /usr/local
INCLUDEDIR ?= $(PREFIX)/include
LIBDIR ?= $(PREFIX)/lib
INSTALL ?= install

VERSION := $(shell sed -n 's/.*SC_VERSION_STRING "\(.*\)"/\1/p' include/sancommon/version.h)
PUBLIC_HEADERS := $(wildcard include/sancommon/*)

# What a program's link needs besides the archive. Without --eh-frame-hdr, gcc leaves a static
# program with no index of its unwind tables.
LINK_FLAGS_linux := -pthread -Wl,--eh-frame-hdr $(GDB_SYMBOL_FLAGS)
LINK_FLAGS_linux-raw := -Wl,--eh-frame-hdr
LINK_FLAGS = $(LINK_FLAGS_$(PLATFORM))

# Paths under the prefix name it by its variable, so that pkg-config can move them.
from_prefix = $(subst ^,,$(subst ^$(PREFIX)/,$${prefix}/,^$(1)))
PC_INCLUDEDIR = $(call from_prefix,$(INCLUDEDIR))
PC_LIBDIR = $(call from_prefix,$(LIBDIR))

TEMPLATE_VARIABLES := PREFIX INCLUDEDIR LIBDIR PC_INCLUDEDIR PC_LIBDIR VERSION LINK_FLAGS
FILL_TEMPLATE = sed $(foreach name,$(TEMPLATE_VARIABLES), \
    -e $(call quote,s|@$(name)@|$(subst |,\|,$(subst &,\&,$($(name))))|))
# Writes straight to the folder, so that `sudo make install` leaves nothing of root's in the build.
install_template = $(FILL_TEMPLATE) tools/package/$(1).in > $(2)/$(1) && chmod 644 $(2)/$(1)

TO_HEADERS = $(call quote,$(DESTDIR)$(INCLUDEDIR)/sancommon)
TO_LIB = $(call quote,$(DESTDIR)$(LIBDIR))
TO_PKGCONFIG = $(TO_LIB)/pkgconfig
TO_CMAKE = $(TO_LIB)/cmake/sancommon

.PHONY: install uninstall amalgamation dist absolute-prefix
absolute-prefix:
	@$(foreach name,PREFIX INCLUDEDIR LIBDIR,$(if $(filter /%,$(firstword $($(name)) /)),, \
	    $(error $(name) must be an absolute path, not "$($(name))")))

install: absolute-prefix $(LIBRARY) ## Install under PREFIX, staged in DESTDIR if that is set
	umask 022 && mkdir -p $(TO_HEADERS) $(TO_PKGCONFIG) $(TO_CMAKE)
	$(INSTALL) -m 644 $(PUBLIC_HEADERS) $(TO_HEADERS)
	$(INSTALL) -m 644 $(LIBRARY) $(TO_LIB)
	@$(call install_template,sancommon.pc,$(TO_PKGCONFIG))
	@$(call install_template,sancommon-config.cmake,$(TO_CMAKE))
	@$(call install_template,sancommon-config-version.cmake,$(TO_CMAKE))

uninstall: absolute-prefix ## Remove what `make install` put there
	@rm -f $(foreach header,$(notdir $(PUBLIC_HEADERS)),$(TO_HEADERS)/$(header))
	rm -f $(TO_LIB)/libsancommon.a $(TO_PKGCONFIG)/sancommon.pc
	rm -f $(TO_CMAKE)/sancommon-config.cmake $(TO_CMAKE)/sancommon-config-version.cmake
	@for folder in $(TO_HEADERS) $(TO_CMAKE); do rmdir "$$folder" 2>/dev/null || true; done

# One file serves every CPU that has the whole library. Files that may include libc's headers come
# last, so that its macros reach no others.
AMALGAMATION := $(BUILD)/amalgamation
AMALGAMATED_CPUS := $(if $(filter unwind,$(COMPONENTS)),x86_64 aarch64)
AMALGAMATED_SOURCES := $(sort $(SOURCES) $(wildcard $(AMALGAMATED_CPUS:%=src/platform/%/*.c)))
AMALGAMATE := awk -f tools/package/amalgamate.awk -v version=$(VERSION)

amalgamation: $(AMALGAMATION)/sancommon.c $(AMALGAMATION)/sancommon.h $(AMALGAMATION)/sancommon.hpp ## Write the library as one .c and one .h, with the C++ header

$(AMALGAMATION)/sancommon.hpp: include/sancommon/sancommon.hpp
	@mkdir -p $(@D)
	cp $< $@

$(AMALGAMATION)/sancommon.h: $(PUBLIC_HEADERS) tools/package/amalgamate.awk
	@mkdir -p $(@D)
	$(AMALGAMATE) -v kind=header include/sancommon/sancommon.h > $@

$(AMALGAMATION)/sancommon.c: $(AMALGAMATED_SOURCES) $(PUBLIC_HEADERS) $(BUILD)/settings \
    $(wildcard src/*/*.h src/*/*/*.h) tools/package/amalgamate.awk
	@mkdir -p $(@D)
	@$(AMALGAMATE) -v kind=source -v cpus='$(AMALGAMATED_CPUS)' \
	    -v settings='$(patsubst -D%,%,$(filter -D%,$(PRIVATE_FLAGS)))' \
	    $(filter-out src/platform/% $(NEEDS_LIBC),$(AMALGAMATED_SOURCES)) \
	    $(filter src/platform/% $(NEEDS_LIBC),$(AMALGAMATED_SOURCES)) > $@

dist: ## Write the last commit as a source archive
	@test -e .git || { echo 'make dist needs a git clone' >&2; exit 1; }
	@mkdir -p $(BUILD)
	git archive --prefix=sancommon-$(VERSION)/ -o $(BUILD)/sancommon-$(VERSION).tar.gz HEAD
