# Each tests/test_*.c is a program. Another *.mk file may give one more prerequisites, or TEST_LIBS.

TEST_PROGRAMS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
TEST_CPPFLAGS = -DSOURCE_DIR='"$(CURDIR)"' -DBUILD_DIR='"$(abspath $(BUILD))"'
TEST_SUPPORT = $(BUILD)/tests/libsupport.a

$(BUILD)/tests/%.o: ALL_CPPFLAGS += $(TEST_CPPFLAGS)

$(TEST_SUPPORT): $(call objects,tests/support/*.c)
	rm -f $@
	$(AR) rcs $@ $^

$(TEST_PROGRAMS): %: %.o $(TEST_SUPPORT) $(INTERNAL)
	$(LINK) $(filter %.o,$^) $(TEST_SUPPORT) $(INTERNAL) $(TEST_LIBS) $(LIBRARY_LIBS) \
		$(shell $(PKG_CONFIG) --libs check) -o $@

.PHONY: check
check: all $(TEST_PROGRAMS)
	@failed=0; for program in $(TEST_PROGRAMS); do $$program || failed=1; done; exit $$failed
