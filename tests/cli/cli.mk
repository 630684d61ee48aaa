# These run the command, through tests/support/command.h.
$(call tests,cli): TEST_LIBS += $(shell $(PKG_CONFIG) --libs jansson)
$(call tests,cli): | $(BUILD)/pinpool
