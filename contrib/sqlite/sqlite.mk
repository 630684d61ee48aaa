# The loadable VFS. It has the library inside it, and exports only its entry point.

SQLITE_LIBS = $(shell $(PKG_CONFIG) --libs sqlite3)
SQLITE_TESTS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_sqlite*.c))

$(BUILD)/contrib/sqlite/%.o: ALL_CFLAGS += -fvisibility=hidden

$(BUILD)/pinpool_sqlite.so: $(call objects,contrib/sqlite/*.c) $(BUILD)/libpinpool.a
	$(LINK) -shared -Wl,--exclude-libs,ALL $^ $(LIBRARY_LIBS) -o $@

$(SQLITE_TESTS): $(call objects,tests/sqlite/*.c) | $(BUILD)/pinpool_sqlite.so
$(SQLITE_TESTS): TEST_LIBS = $(SQLITE_LIBS)

$(BUILD)/tests/test_sqlite_programs.o: ALL_CPPFLAGS += -DSANITIZED=$(if $(findstring -fsanitize,$(CFLAGS)),1,0)
TIDY_FLAGS += -DSANITIZED=0
