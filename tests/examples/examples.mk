$(call tests,examples): | $(EXAMPLES)
