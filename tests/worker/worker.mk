$(eval $(call with_intercept,checkpoints sizes names))
$(call tests,checkpoints): TEST_LIBS += $(call wrap,wait_begin)
$(call tests,worker_death): TEST_LIBS += $(call wrap,fdatasync sync_file_range)
$(call tests,worker_death_in_calls): TEST_LIBS += $(call wrap,fdatasync fsync call_execute)
$(eval $(call with_intercept,slow_files name_races warm_restart warm_races))
$(call tests,warm_restart warm_races): $(BUILD)/tests/worker/warming.o | $(BUILD)/pinpool

torture: torture-warm
.PHONY: torture-warm
torture-warm: $(call tests,warm_races)
	PINPOOL_TORTURE=1 CK_TIMEOUT_MULTIPLIER=20 $<
