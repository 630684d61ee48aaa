## check-remote: the tests that need an object store, on a MinIO that it starts; takes TESTS, and MINIO or WEED

.PHONY: check-remote
check-remote:
	@STORE_TOOLS=$(abspath build/minio) tests/remote/with-store.sh $(MAKE) check TESTS='$(or $(TESTS),remote/live)'
