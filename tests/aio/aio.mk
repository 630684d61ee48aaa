$(call tests,death_in_the_kernel): TEST_LIBS += $(call wrap,ring_peek)
$(call tests,wait_for_any): TEST_LIBS += $(call wrap,wait_step)
