## check-fio: fio verifies a pool through nbdkit, whose headers it needs

$(BUILD)/tests/fio/plugin.so: $(BUILD)/tests/fio/plugin.o $(BUILD)/libpinpool.a
	$(LINK) -shared $^ $(LIBRARY_LIBS) -o $@

.PHONY: check-fio
check-fio: $(BUILD)/pinpool $(BUILD)/tests/fio/plugin.so
	tests/fio/check.sh $(abspath $^)
