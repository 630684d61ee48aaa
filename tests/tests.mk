# Each tests/test_*.c is a program. Another *.mk file may give one more prerequisites, or TEST_LIBS.

TEST_SOURCES = $(filter-out $(if $(SQLITE_EXTENSION),,tests/test_sqlite%),$(wildcard tests/test_*.c))
TEST_PROGRAMS = $(TEST_SOURCES:%.c=$(BUILD)/%)
TEST_CPPFLAGS = -DSOURCE_DIR='"$(CURDIR)"' -DBUILD_DIR='"$(abspath $(BUILD))"'
TEST_SUPPORT = $(BUILD)/tests/libsupport.a

$(BUILD)/tests/%.o: ALL_CPPFLAGS += $(TEST_CPPFLAGS)

$(TEST_SUPPORT): $(call objects,tests/support/*.c)
	rm -f $@
	$(AR) rcs $@ $^

$(TEST_PROGRAMS): %: %.o $(TEST_SUPPORT) $(INTERNAL)
	$(LINK) $(filter %.o,$^) $(TEST_SUPPORT) $(INTERNAL) $(TEST_LIBS) $(LIBRARY_LIBS) \
		$(shell $(PKG_CONFIG) --libs check) -o $@

.PHONY: check test-programs
test-programs: all $(TEST_PROGRAMS)
	@:

# `make check TESTS='stream settings'` runs only tests/test_stream.c and tests/test_settings.c.
CHOSEN_TESTS = $(if $(TESTS),$(TESTS:%=$(BUILD)/tests/test_%),$(TEST_PROGRAMS))

check:
	@echo 'Building the tests in $(BUILD)/'
	@$(MAKE) $(JOBS) --silent all $(CHOSEN_TESTS)
	@tests/run.sh $(CHOSEN_TESTS)
