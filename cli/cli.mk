# The pinpool command.

CLI_PACKAGES = jansson ncursesw

$(BUILD)/cli/%.o: ALL_CPPFLAGS += $(shell $(PKG_CONFIG) --cflags-only-I $(CLI_PACKAGES))

$(BUILD)/pinpool: $(call objects,cli/*.c cli/*/*.c contrib/postgres/*.c) $(INTERNAL)
	$(LINK) $^ $(LIBRARY_LIBS) $(shell $(PKG_CONFIG) --libs $(CLI_PACKAGES)) -o $@

all: $(BUILD)/pinpool
