# The pinpool command.

CLI_PACKAGES = jansson ncursesw

$(BUILD)/cli/%.o: ALL_CPPFLAGS += $(shell $(PKG_CONFIG) --cflags-only-I $(CLI_PACKAGES))

$(BUILD)/pinpool: $(call objects,cli/*.c contrib/postgres/*.c) $(INTERNAL)
	$(LINK) $^ $(LIBRARY_LIBS) $(shell $(PKG_CONFIG) --libs $(CLI_PACKAGES)) -o $@

all: $(BUILD)/pinpool

# The tests that run the command, through tests/support/command.h.
COMMAND_TESTS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_cli*.c tests/test_scan*.c tests/test_stress.c))

$(COMMAND_TESTS): TEST_LIBS += $(shell $(PKG_CONFIG) --libs jansson)
$(COMMAND_TESTS): | $(BUILD)/pinpool
