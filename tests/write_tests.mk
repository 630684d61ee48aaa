# The tests of the write side. Most of them stand between the pool and the kernel: see write/intercept.h.
# That object stays out of libsupport.a, where other tests would pick up its wrappers in place of their own.

INTERCEPTED_CALLS = malloc calloc reallocarray mmap syscall descriptor_reopen pread preadv2 pwrite ring_stage \
	ring_peek fdatasync fsync ftruncate posix_fallocate renameat unlinkat
INTERCEPTING_TESTS = $(addprefix $(BUILD)/tests/test_, \
	writeback checkpoints stop sizes names model faults faults_nth power_cut)

$(INTERCEPTING_TESTS): $(BUILD)/tests/write/intercept.o
$(INTERCEPTING_TESTS): TEST_LIBS += $(INTERCEPTED_CALLS:%=-Wl,--wrap=%)
$(BUILD)/tests/test_checkpoints: TEST_LIBS += -Wl,--wrap=wait_begin
