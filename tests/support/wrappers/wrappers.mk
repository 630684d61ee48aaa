# The fixtures that stand between the pool and the kernel. They stay out of libsupport.a, where a test would
# pick up their wrappers in place of its own. A folder asks for one with $(eval $(call with_NAME,TESTS)).

define with_intercept
$(call tests,$(1)): $(BUILD)/tests/support/wrappers/intercept.o
$(call tests,$(1)): TEST_LIBS += $(call wrap,malloc calloc reallocarray mmap syscall descriptor_reopen pread \
	preadv2 pwrite ring_stage ring_peek fdatasync fsync ftruncate posix_fallocate renameat unlinkat)
endef

define with_read_faults
$(call tests,$(1)): $(BUILD)/tests/support/wrappers/read_faults.o
$(call tests,$(1)): TEST_LIBS += $(call wrap,preadv2 pread)
endef
