## check-aarch64: cross-build with -Werror, and run the tests that qemu-user can; takes TESTS
#
# It needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and downloads the libraries.

SYSROOT = $(abspath $(BUILD)/aarch64/sysroot)
CROSS = aarch64-linux-gnu-
# The programs find the libraries themselves. Given the sysroot, qemu would take every "/" to mean that.
CROSS_LIBRARIES = $(SYSROOT)/lib/aarch64-linux-gnu:$(SYSROOT)/usr/lib/aarch64-linux-gnu
CROSS_LDFLAGS = -Wl,--dynamic-linker=$(SYSROOT)/lib/ld-linux-aarch64.so.1,--disable-new-dtags,-rpath=$(CROSS_LIBRARIES)

$(SYSROOT)/complete: tests/aarch64/sysroot.sh packaging/deps.sh
	rm -rf $(@D)
	$< $(@D) $$(packaging/deps.sh --list | grep -x 'lib.*-dev\|check')
	touch $@

.PHONY: check-aarch64
check-aarch64: $(SYSROOT)/complete
	@PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig \
		$(MAKE) BUILD=$(BUILD)/aarch64 EMULATED=1 CFLAGS='-O2 -Werror' LDFLAGS=$(CROSS_LDFLAGS) \
		CC='$(CROSS)gcc --sysroot=$(SYSROOT)' LD=$(CROSS)ld AR=$(CROSS)ar OBJCOPY=$(CROSS)objcopy check

ifdef EMULATED

# The kernel cannot run what was built, so the tests find scripts in its place, which go through qemu.
TESTED_BUILD = $(BUILD)/emulated
TEST_RUNNER = $(BUILD)/emulate
EMULATED_PROGRAMS = $(addprefix $(TESTED_BUILD)/,pinpool $(basename $(wildcard examples/*.c)))

all: $(TEST_RUNNER) $(EMULATED_PROGRAMS) $(TESTED_BUILD)/pinpool_sqlite.so $(BUILD)/stand_in.so

$(TEST_RUNNER): tests/aarch64/emulate.c
	cc $(WARNINGS) $(CFLAGS) $< -o $@

$(EMULATED_PROGRAMS): $(TESTED_BUILD)/%: $(BUILD)/%
	@mkdir -p $(@D)
	printf '#!/bin/sh\nexec qemu-aarch64 -0 "$$0" "%s" "$$@"\n' $(abspath $<) >$@
	chmod +x $@

$(TESTED_BUILD)/pinpool_sqlite.so: $(BUILD)/pinpool_sqlite.so
	@mkdir -p $(@D)
	ln -sfr $< $@

$(BUILD)/stand_in.so: $(BUILD)/tests/aarch64/stand_in.o
	$(LINK) -shared $< -o $@

export QEMU_SET_ENV = LD_PRELOAD=$(abspath $(BUILD))/stand_in.so

$(TEST_PROGRAMS): $(BUILD)/tests/aarch64/skip.o
$(TEST_PROGRAMS): private LINK += $(call wrap,_tcase_add_test)

endif
