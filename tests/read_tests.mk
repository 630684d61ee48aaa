# The tests of the read side that stand between the library and a function that it calls.

READ_FAULT_TESTS = reads streams lookahead stream_property
$(READ_FAULT_TESTS:%=$(BUILD)/tests/test_%): TEST_LIBS += -Wl,--wrap=preadv2,--wrap=pread
$(BUILD)/tests/test_split_reads: TEST_LIBS += -Wl,--wrap=read_start
$(BUILD)/tests/test_locks: TEST_LIBS += -Wl,--wrap=sem_clockwait
$(BUILD)/tests/test_pin_races: TEST_LIBS += -Wl,--wrap=buftable_lock,--wrap=spinlock_await_free
