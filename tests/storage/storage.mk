$(eval $(call with_intercept,faults faults_nth power_cut))
$(eval $(call with_intercept,surroundings lengths scale))
$(call tests,scale): TEST_LIBS += $(call wrap,sync_has_failed keeper_keep fstatat)
