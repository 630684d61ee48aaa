$(eval $(call with_intercept,faults faults_nth power_cut))
