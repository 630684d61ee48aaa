# The pinpool command.

CLI_PACKAGES = jansson ncursesw
COMMAND_OBJECTS = $(call objects,cli/*.c cli/*/*.c contrib/postgres/*.c)
COMMAND_LIBS = $(LIBRARY_LIBS) $(shell $(PKG_CONFIG) --libs $(CLI_PACKAGES))

$(BUILD)/cli/%.o: ALL_CPPFLAGS += $(shell $(PKG_CONFIG) --cflags-only-I $(CLI_PACKAGES))

$(BUILD)/pinpool: $(COMMAND_OBJECTS) $(INTERNAL)
	$(LINK) $^ $(COMMAND_LIBS) -o $@

all: $(BUILD)/pinpool
