# make torture    kills a backend after every instruction of each path, and workers all along their calls

# Binding at start keeps the dynamic linker out of the stepped paths.
KILL_ROUNDS_LIBS = -Wl,-z,now,--wrap=clock_gettime,--wrap=sem_clockwait,--wrap=ring_peek

$(BUILD)/tests/test_every_instruction: TEST_LIBS += $(KILL_ROUNDS_LIBS)
$(BUILD)/tests/test_backend_death: TEST_LIBS += -Wl,--wrap=storage_reclaim
$(BUILD)/tests/test_worker_death_in_calls: TEST_LIBS += -Wl,--wrap=fdatasync,--wrap=fsync,--wrap=call_execute
$(BUILD)/tests/test_worker_death: TEST_LIBS += -Wl,--wrap=fdatasync,--wrap=sync_file_range
$(BUILD)/tests/test_launcher_death: TEST_LIBS += -Wl,--wrap=fdatasync,--wrap=flock,--wrap=dirty_map_mark
$(BUILD)/tests/test_death_in_the_kernel: TEST_LIBS += -Wl,--wrap=ring_peek

.PHONY: torture torture-even torture-odd torture-workers
torture:
	@$(MAKE) $(JOBS) --silent torture-even torture-odd torture-workers

torture-even torture-odd: torture-%: $(BUILD)/tests/test_every_instruction
	PINPOOL_TORTURE=1 CK_RUN_CASE=$* $<

torture-workers: $(BUILD)/tests/test_worker_death_in_calls
	PINPOOL_TORTURE=1 $<
