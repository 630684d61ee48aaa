# All output goes under $(BUILD). A folder with targets of its own keeps them in a *.mk file.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy
# DEBUG=1 adds the costly checks: poisoned queue entries, and dangling rows in the heap reader.
DEBUG ?=
LIBURING ?= $(shell $(PKG_CONFIG) --exists 'liburing >= 2.1' && echo 1)

VERSION := $(shell sed -n 's/.*define PP_VERSION "\(.*\)"/\1/p' include/pinpool.h)
SONAME := libpinpool.so.$(firstword $(subst ., ,$(VERSION)))

WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wvla
ALL_CPPFLAGS = -D_GNU_SOURCE -I. -Iinclude $(if $(filter 1,$(LIBURING)),-DHAVE_LIBURING) \
	$(if $(filter 1,$(DEBUG)),-DPINPOOL_DEBUG) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC -fno-semantic-interposition -pthread $(WARNINGS) $(CFLAGS)
LIBRARY_LIBS = $(if $(filter 1,$(LIBURING)),-luring) -lxxhash -pthread
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS)

LAYERS = shmem storage aio bufmgr worker proc api
objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
LIBRARY_OBJECTS = $(call objects,$(addsuffix /*.c,$(LAYERS)))
# The library with its inner symbols visible, for the command and the tests.
INTERNAL = $(BUILD)/libpinpool-internal.a

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/libpinpool.a $(BUILD)/libpinpool.so

$(BUILD)/%.o: %.c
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

include $(wildcard */*.mk contrib/*/*.mk tests/*/*.mk)
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
