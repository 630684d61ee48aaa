$(call tests,remote/live): $(BUILD)/tests/remote/proxy.o
