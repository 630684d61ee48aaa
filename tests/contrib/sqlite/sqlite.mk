$(call tests,contrib/sqlite): $(BUILD)/tests/contrib/sqlite/support.o | $(BUILD)/pinpool_sqlite.so
$(call tests,contrib/sqlite): TEST_LIBS = $(SQLITE_LIBS)
$(addprefix $(BUILD)/tests/contrib/sqlite/test_sqlite_,pool logged_crash): | $(BUILD)/pinpool
$(call tests,sqlite_logged_crash): $(BUILD)/tests/wal/power/loop_device.o

$(BUILD)/tests/contrib/sqlite/test_sqlite_programs.o: ALL_CPPFLAGS += -DSANITIZED=$(if $(findstring -fsanitize,$(CFLAGS)),1,0)
TIDY_FLAGS += -DSANITIZED=0

torture: $(if $(SQLITE_EXTENSION),torture-sqlite)
.PHONY: torture-sqlite
torture-sqlite: $(call tests,sqlite_logged_crash)
	PINPOOL_TORTURE=1 CK_TIMEOUT_MULTIPLIER=20 $<
