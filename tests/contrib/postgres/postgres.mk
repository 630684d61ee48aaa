## check-postgres: compare `pinpool scan --postgres` with a real server; POSTGRES_ROWS sets the size
## bench-postgres: time `pinpool scan --postgres DATADIR` beside pg_checksums; RACE_ROWS sets the size

$(call tests,heap): $(HEAP_OBJECTS)
$(call tests,heap_page): $(BUILD)/contrib/postgres/heap_page.o
$(call tests,heap_debug): $(HEAP_OBJECTS:%.o=%.debug.o)

$(BUILD)/contrib/postgres/%.debug.o: contrib/postgres/%.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -DPINPOOL_DEBUG $(ALL_CFLAGS) -MMD -MP -c $< -o $@

FUZZ_SEEDS_heap_page = tests/data/postgres
FUZZ_OPTIONS_heap_page = -max_len=8192

POSTGRES_ROWS ?= 1200000
RACE_ROWS ?= 5000000

.PHONY: check-postgres bench-postgres
check-postgres: $(BUILD)/pinpool
	tests/contrib/postgres/compare.sh $(BUILD)/pinpool $(POSTGRES_ROWS)

bench-postgres: $(BUILD)/pinpool
	tests/contrib/postgres/race.sh $(BUILD)/pinpool $(RACE_ROWS)
