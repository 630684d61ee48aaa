$(eval $(call with_intercept,stop))
$(call tests,backend_death): TEST_LIBS += $(call wrap,storage_reclaim)
$(call tests,launcher_death): TEST_LIBS += $(call wrap,fdatasync flock dirty_map_mark)
$(call tests,launcher): TEST_LIBS += $(call wrap,pthread_mutex_init)
$(call tests,supervision): TEST_LIBS += $(call wrap,madvise ppoll accept4 pool_join)
$(call tests,containers directory group): TEST_LIBS += $(shell $(PKG_CONFIG) --libs jansson)
$(call tests,containers directory group): | $(BUILD)/pinpool
$(call tests,check_cost): TEST_LIBS += $(call wrap,file_table_find)
