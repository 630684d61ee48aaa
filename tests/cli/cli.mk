# These run the command, through tests/support/command.h.
$(call tests,cli): TEST_LIBS += $(shell $(PKG_CONFIG) --libs jansson)
$(call tests,cli): | $(BUILD)/pinpool

$(call tests,stress): | $(BUILD)/tests/cli/stress/faulty-pinpool
$(BUILD)/tests/cli/stress/faulty-pinpool: $(call objects,tests/cli/stress/faults.c) $(COMMAND_OBJECTS) $(INTERNAL)
	$(LINK) $^ $(call wrap,pp_truncate pp_rename pp_unlink pp_open pp_size pp_pread pp_pin pp_append pp_await) $(COMMAND_LIBS) -o $@

.PHONY: torture-backups
torture: torture-backups
torture-backups: $(call tests,backup_load)
	PINPOOL_TORTURE=1 CK_TIMEOUT_MULTIPLIER=20 $<

.PHONY: torture-resize
torture: torture-resize
torture-resize: $(BUILD)/pinpool
	for method in sync worker io_uring; do for logged in '' --logged; do \
	    $< stress --resize --kill --seconds 20 $$logged -c io_method=$$method || exit; \
	done; done
