## bench-misses: count misses with `pinpool replay`, on generated workloads or on the files in TRACES

.PHONY: bench-misses
bench-misses: $(BUILD)/pinpool
	@$(if $(filter bench-smoke,$(MAKECMDGOALS)),REFERENCES=5000) bench/misses.sh $< $(TRACES)

bench-smoke $(if $(ROWS)$(BASE),,bench): | bench-misses
