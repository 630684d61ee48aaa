$(BUILD)/storage/xxh3_avx2.o: ALL_CFLAGS += $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),-mavx2)
