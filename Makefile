# `make help` lists the targets. All output goes under $(BUILD).
# A folder with targets of its own keeps them in a *.mk file, each with its line of help.
#
## all: the libraries, the command and the SQLite extension
## deps: install the Debian or Ubuntu packages that are missing
## clean: remove what was built

MAKEFLAGS += --no-print-directory

ifneq ($(filter deps,$(MAKECMDGOALS)),)

# What is installed is looked up while makefiles are read, so a new make takes the goals after `deps`.
LATER_GOALS = $(filter-out deps,$(MAKECMDGOALS))

.PHONY: $(MAKECMDGOALS)
deps:
	@packaging/deps.sh
	@$(if $(LATER_GOALS),$(MAKE) $(LATER_GOALS))
$(LATER_GOALS): deps
	@:

else

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
# DEBUG=1 adds the costly checks: poisoned queue entries, and dangling rows in the heap reader.
DEBUG ?=
# NETS=0 takes away the timeouts that could hide a lost wake-up: see shmem/wait.h. For tests only.
NETS ?= 1
# Optional parts: 1 or 0.
LIBURING ?= $(shell $(PKG_CONFIG) --exists 'liburing >= 2.1' && echo 1)
LIBURING := $(LIBURING)
LIBCURL ?= $(shell $(PKG_CONFIG) --exists 'libcurl >= 7.87' && echo 1)
LIBCURL := $(LIBCURL)
SQLITE ?= $(shell $(PKG_CONFIG) --exists sqlite3 && echo 1)

VERSION := $(shell sed -n 's/.*define PP_VERSION "\(.*\)"/\1/p' include/pinpool.h)
SONAME := libpinpool.so.$(firstword $(subst ., ,$(VERSION)))

WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wvla
ALL_CPPFLAGS = -D_GNU_SOURCE -I. -Iinclude $(if $(filter 1,$(LIBURING)),-DHAVE_LIBURING) \
	$(if $(filter 1,$(LIBCURL)),-DHAVE_LIBCURL) $(if $(filter 1,$(DEBUG)),-DPINPOOL_DEBUG) $(if $(filter 0,$(NETS)),-DPINPOOL_NO_NETS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC -fno-semantic-interposition -pthread $(WARNINGS) $(CFLAGS)
LIBRARY_LIBS = $(if $(filter 1,$(LIBURING)),-luring) -lxxhash -ldl -pthread
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS)
# For a nested $(MAKE): use every core, unless the user chose a number.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# Its argument as one word for the shell.
quoted = '$(subst ','\'',$(1))'

LAYERS = base shmem storage aio wal bufmgr remote worker proc api
objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
LIBRARY_OBJECTS = $(call objects,$(addsuffix /*.c,$(LAYERS)))
# The library with its inner symbols visible, for the command and the tests.
INTERNAL = $(BUILD)/libpinpool-internal.a
SQLITE_EXTENSION = $(if $(filter 1,$(SQLITE)),$(BUILD)/pinpool_sqlite.so)

TEST_SOURCES := $(wildcard tests/*/test_*.c tests/*/*/test_*.c)
# The programs with these names, or in these folders under tests/.
tests = $(patsubst %.c,$(BUILD)/%,$(filter $(foreach name,$(1),%/test_$(name).c tests/$(name)/%),$(TEST_SOURCES)))
# The linker's flags that put a test's __wrap_NAME in front of each of these functions.
wrap = $(1:%=-Wl,--wrap=%)
include tests/support/wrappers/wrappers.mk

.PHONY: all clean help
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/libpinpool.a $(BUILD)/libpinpool.so $(BUILD)/pinpool $(SQLITE_EXTENSION)

# Every object depends on a record of the flags, which is rewritten when they differ.
FLAGS_IN_FORCE := $(strip $(CURDIR) $(LINK) $(ALL_CPPFLAGS))
ifneq ($(FLAGS_IN_FORCE),$(file <$(BUILD)/flags))
.PHONY: $(BUILD)/flags
endif
$(BUILD)/flags:
	@mkdir -p $(@D)
	@printf '%s\n' $(call quoted,$(FLAGS_IN_FORCE)) >$@

$(BUILD)/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(INTERNAL): $(LIBRARY_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# One object in which only pp_* is global, so that our inner names cannot clash with a program's.
$(BUILD)/libpinpool.a: $(LIBRARY_OBJECTS)
	$(LD) -r $^ -o $(BUILD)/libpinpool.o
	$(OBJCOPY) --wildcard --keep-global-symbol='pp_*' $(BUILD)/libpinpool.o
	rm -f $@
	$(AR) rcs $@ $(BUILD)/libpinpool.o

$(BUILD)/libpinpool.so: $(LIBRARY_OBJECTS) api/pinpool.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=api/pinpool.map $(LIBRARY_OBJECTS) $(LIBRARY_LIBS) -o $@
	ln -sf libpinpool.so $(BUILD)/$(SONAME)

clean:
	rm -rf $(BUILD)

help:
	@sed -n 's/^## //p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | \
		awk -F ': ' '{ printf "make %-20s %s\n", $$1, substr($$0, length($$1) + 3) }'

include $(wildcard */*.mk contrib/*/*.mk tests/*/*.mk tests/contrib/*/*.mk)
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d)

endif
