## bench-lines: count the cache lines that 64 backends share; fails if there are more than there should be

TRACED = $(BUILD)/traced

$(TRACED)/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -O1 -g0 -w -fsanitize=thread -fno-builtin -U_FORTIFY_SOURCE -MMD -MP -c $< -o $@

# Without the sanitizer's runtime: tracer.c takes its place.
$(TRACED)/lines: $(call objects,bench/lines/*.c) $(LIBRARY_OBJECTS:$(BUILD)/%=$(TRACED)/%)
	$(LINK) $^ $(call wrap,memcpy memset sem_post) $(LIBRARY_LIBS) -o $@

.PHONY: bench-lines
bench-lines: $(TRACED)/lines
	@dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && $< "$$dir"
