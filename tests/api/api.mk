## torture: kill a backend after every instruction of each path, and workers all along their calls; cut the power

$(eval $(call with_intercept,model async_reads events))
# Binding at start keeps the dynamic linker out of the stepped paths.
$(call tests,every_instruction): TEST_LIBS += -Wl,-z,now $(call wrap,clock_gettime sem_clockwait ring_peek)

.PHONY: torture torture-even torture-odd torture-workers
torture:
	@$(MAKE) $(JOBS) --silent torture-cuts torture-even torture-odd torture-workers

torture-even torture-odd: torture-%: $(call tests,every_instruction)
	PINPOOL_TORTURE=1 CK_RUN_CASE=$* $<

torture-workers: $(call tests,worker_death_in_calls)
	PINPOOL_TORTURE=1 $<
