# The loadable VFS. It has the library inside it, and exports only its entry point.

SQLITE_LIBS = $(shell $(PKG_CONFIG) --libs sqlite3)

$(BUILD)/contrib/sqlite/%.o: ALL_CFLAGS += -fvisibility=hidden

$(BUILD)/pinpool_sqlite.so: $(call objects,contrib/sqlite/*.c contrib/sqlite/logged/*.c) $(BUILD)/libpinpool.a
	$(LINK) -shared -Wl,--exclude-libs,ALL $^ $(LIBRARY_LIBS) -o $@
