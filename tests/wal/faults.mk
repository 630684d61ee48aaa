$(eval $(call with_intercept,log_catalog log_faults log_deaths log_promises log_steps))
$(call tests,log_promises): TEST_LIBS += $(call wrap,clock_gettime wait_begin)
$(call tests,log_catalog): TEST_LIBS += $(call wrap,path_create)
$(call tests,log_faults): TEST_LIBS += $(call wrap,path_resolve)
$(call tests,log_steps): TEST_LIBS += -Wl,-z,now

.PHONY: torture-log_deaths torture-log_steps
torture: torture-log_deaths torture-log_steps
torture-log_deaths torture-log_steps: torture-%: $(call tests,log_deaths log_steps)
	PINPOOL_TORTURE=1 $(call tests,$*)
