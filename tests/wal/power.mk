## check-power-cuts: recovery on ext4 and XFS, on a loop device that is shut down CUTS times; needs root

CUTS ?= 30
STORY_OBJECTS = $(call objects,$(addprefix tests/wal/power/,story.c script.c judge.c directory.c))

# These stand in front of the library's own objects: see sites.h.
SITE_SOURCES = $(addprefix wal/,catalog checkpoint_file disk_replace frame log_files plain_file recovery room) \
	$(addprefix worker/,checkpoint logged_names logging name_calls) bufmgr/write

$(BUILD)/sites/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -DSITES_OF_$(*D) -include tests/wal/power/sites.h -MMD -MP -c $< -o $@

$(call tests,simulated_cuts): $(STORY_OBJECTS) \
	$(call objects,$(addprefix tests/wal/power/,recorder.c image.c blows.c)) $(SITE_SOURCES:%=$(BUILD)/sites/%.o)
$(call tests,simulated_cuts): TEST_LIBS += $(call wrap,pwrite ring_stage ring_peek fdatasync fsync ftruncate \
	posix_fallocate renameat unlinkat mkdirat openat beneath_open replay_apply)

.PHONY: torture-cuts
torture-cuts: $(call tests,simulated_cuts)
	PINPOOL_TORTURE=1 $<

$(BUILD)/tests/wal/power/real_cuts: %: %.o $(BUILD)/tests/wal/power/loop_device.o $(STORY_OBJECTS) $(TEST_SUPPORT) \
	$(INTERNAL)
	$(LINK) $^ $(LIBRARY_LIBS) $(shell $(PKG_CONFIG) --libs check) -o $@

.PHONY: check-power-cuts
check-power-cuts: $(BUILD)/tests/wal/power/real_cuts
	CUTS=$(CUTS) $<
