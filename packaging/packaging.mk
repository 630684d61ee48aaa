## demo: several backends share one file
## install: see INSTALL
## uninstall: remove what install put there
## dist: the release tarball
## check-install: build and install from that tarball
## check-debian: build the Debian packages from it, install them on this machine, use and remove them
## check-abi: compare the library with the released ABI
## check-glibc: verify that nothing needs a newer glibc than INSTALL says
## abi-baseline: record the present ABI as the released one

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
LIBDIR ?= $(PREFIX)/lib
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/pinpool
UNITDIR ?= $(PREFIX)/lib/systemd/system
BASHDIR ?= $(PREFIX)/share/bash-completion/completions

INSTALL_VARIABLES = DESTDIR PREFIX BINDIR INCLUDEDIR LIBDIR MANDIR DOCDIR UNITDIR BASHDIR \
	BUILD VERSION SONAME LIBRARY_LIBS SQLITE_EXTENSION

.PHONY: install uninstall dist demo check-install check-debian check-abi check-glibc abi-baseline

install: all
install uninstall:
	@$(foreach name,$(INSTALL_VARIABLES),$(name)=$(call quoted,$($(name)))) packaging/install.sh $@

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=pinpool-$(VERSION)/ --output=$(BUILD)/pinpool-$(VERSION).tar.gz HEAD

demo:
	@echo 'Building in $(BUILD)/'
	@$(MAKE) $(JOBS) --silent all
	@packaging/demo.sh $(BUILD)/pinpool

check-install: dist
	packaging/check-install.sh $(BUILD)/pinpool-$(VERSION).tar.gz

check-debian: dist
	packaging/check-debian.sh $(BUILD)/pinpool-$(VERSION).tar.gz

check-glibc: all
	packaging/check-glibc.sh $(BUILD)/libpinpool.so $(BUILD)/pinpool $(SQLITE_EXTENSION)

# Only what include/pinpool.h declares: the structs behind the handles may change.
$(BUILD)/libpinpool.abi: $(BUILD)/libpinpool.so
	abidw --header-file include/pinpool.h --drop-private-types --exported-interfaces-only \
		--no-architecture --no-elf-needed --no-corpus-path --no-comp-dir-path --no-show-locs \
		--type-id-style hash --out-file $@ $<

check-abi: $(BUILD)/libpinpool.abi
	abidiff packaging/libpinpool.abi $<

abi-baseline: $(BUILD)/libpinpool.abi
	cp $< packaging/libpinpool.abi
