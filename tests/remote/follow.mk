FOLLOWER_TESTS = $(call tests,follower follower_faults follower_steps follower_sqlite chaos)

$(FOLLOWER_TESTS): $(BUILD)/tests/remote/live/following.o | $(BUILD)/pinpool
$(FOLLOWER_TESTS): TEST_LIBS = -ljansson
$(call tests,follower follower_faults): $(BUILD)/tests/remote/live/pair.o
$(call tests,chaos): $(BUILD)/tests/remote/live/lineage.o
$(call tests,follower_sqlite): $(BUILD)/tests/contrib/sqlite/support.o | $(BUILD)/pinpool_sqlite.so
$(call tests,follower_sqlite): TEST_LIBS = -ljansson $(SQLITE_LIBS)

.PHONY: torture-remote
torture: torture-remote
torture-remote:
	@PINPOOL_TORTURE=1 CK_TIMEOUT_MULTIPLIER=20 $(MAKE) check-remote TESTS='chaos follower_steps'
