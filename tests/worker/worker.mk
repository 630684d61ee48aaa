$(eval $(call with_intercept,checkpoints sizes names))
$(call tests,checkpoints): TEST_LIBS += $(call wrap,wait_begin)
$(call tests,worker_death): TEST_LIBS += $(call wrap,fdatasync sync_file_range)
$(call tests,worker_death_in_calls): TEST_LIBS += $(call wrap,fdatasync fsync call_execute)
