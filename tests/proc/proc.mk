$(eval $(call with_intercept,stop))
$(call tests,backend_death): TEST_LIBS += $(call wrap,storage_reclaim)
$(call tests,launcher_death): TEST_LIBS += $(call wrap,fdatasync flock dirty_map_mark)
$(call tests,launcher): TEST_LIBS += $(call wrap,pthread_mutex_init)
