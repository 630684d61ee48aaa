$(call tests,contrib/sqlite): $(BUILD)/tests/contrib/sqlite/support.o | $(BUILD)/pinpool_sqlite.so
$(call tests,contrib/sqlite): TEST_LIBS = $(SQLITE_LIBS)
$(BUILD)/tests/contrib/sqlite/test_sqlite_pool: | $(BUILD)/pinpool

$(BUILD)/tests/contrib/sqlite/test_sqlite_programs.o: ALL_CPPFLAGS += -DSANITIZED=$(if $(findstring -fsanitize,$(CFLAGS)),1,0)
TIDY_FLAGS += -DSANITIZED=0
