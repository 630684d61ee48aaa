$(call tests,death_in_the_kernel): TEST_LIBS += $(call wrap,ring_peek)
