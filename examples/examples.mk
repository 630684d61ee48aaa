## examples: build each examples/*.c against the static library

EXAMPLES = $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

.PHONY: examples
examples: $(EXAMPLES)

$(EXAMPLES): %: %.o $(BUILD)/libpinpool.a
	$(LINK) $^ $(LIBRARY_LIBS) -o $@
