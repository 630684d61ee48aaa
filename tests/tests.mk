## check: the tests; TESTS='pins storage' picks programs and folders
#
# tests/ mirrors the source, and each test_*.c is a program. The *.mk file in a program's folder may give it
# more prerequisites, or TEST_LIBS.

TEST_PROGRAMS = $(filter-out $(if $(SQLITE_EXTENSION),,$(call tests,contrib/sqlite)),$(TEST_SOURCES:%.c=$(BUILD)/%))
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

CHOSEN_TESTS = $(if $(TESTS),$(foreach name,$(TESTS),$(or $(call tests,$(name)),$(error no test is named $(name)))),$(TEST_PROGRAMS))

check:
	@echo 'Building the tests in $(BUILD)/'
	@$(MAKE) $(JOBS) --silent all $(CHOSEN_TESTS)
	@tests/run.sh $(CHOSEN_TESTS)
