## bench-sqlite: measure SQLite's point lookups
## bench-sqlite-smoke: only show that this still runs

$(BUILD)/bench/sqlite/lookups: $(BUILD)/bench/sqlite/lookups.o $(BUILD)/libpinpool.a
	$(LINK) $^ $(SQLITE_LIBS) $(LIBRARY_LIBS) -o $@

.PHONY: bench-sqlite bench-sqlite-smoke
bench-sqlite bench-sqlite-smoke: $(BUILD)/bench/sqlite/lookups $(BUILD)/pinpool_sqlite.so
	@$(if $(filter %-smoke,$@),$^ --quick,$^)
