## check-remote: the tests that need an object store, on a MinIO that it starts; takes TESTS, and MINIO or WEED

.PHONY: check-remote
check-remote:
	@STORE_TOOLS=$(abspath build/minio) tests/remote/with-store.sh $(MAKE) check TESTS='$(or $(TESTS),remote/live)'

WRITER_TESTS = $(call tests,publish publish_model outages take_over)

$(WRITER_TESTS): $(BUILD)/tests/remote/live/following.o $(BUILD)/tests/remote/live/publishing.o | $(BUILD)/pinpool
$(WRITER_TESTS): TEST_LIBS = -ljansson

$(call tests,store bucket_sample ranges): $(BUILD)/tests/remote/mock.o | $(BUILD)/pinpool
$(call tests,store bucket_sample ranges): TEST_LIBS = -ljansson
$(call tests,store): $(BUILD)/cli/restore/moment.o

.PHONY: torture-publishing
torture: torture-publishing
torture-publishing:
	PINPOOL_TORTURE=1 CK_TIMEOUT_MULTIPLIER=20 $(MAKE) check-remote TESTS=publish_model
