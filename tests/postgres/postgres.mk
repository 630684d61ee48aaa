# The heap reader's tests, and the comparison with a live server.

$(BUILD)/tests/test_heap: $(HEAP_OBJECTS)
$(BUILD)/tests/test_heap_page: $(BUILD)/contrib/postgres/heap_page.o
$(BUILD)/tests/test_heap_debug: $(HEAP_OBJECTS:%.o=%.debug.o)

$(BUILD)/contrib/postgres/%.debug.o: contrib/postgres/%.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -DPINPOOL_DEBUG $(ALL_CFLAGS) -MMD -MP -c $< -o $@

FUZZ_SEEDS_heap_page = tests/data/postgres
FUZZ_OPTIONS_heap_page = -max_len=8192

POSTGRES_ROWS ?= 1200000

.PHONY: check-postgres
check-postgres: $(BUILD)/pinpool
	tests/postgres/compare.sh $(BUILD)/pinpool $(POSTGRES_ROWS)
