## check: the tests; TESTS='pins storage' picks programs and folders, and SKIP leaves some out
## check-nonets: the tests, with no timeout to hide a lost wake-up; takes TESTS
## check-overlay: the tests of files, on overlayfs; takes TESTS
#
# tests/ mirrors the source, and each test_*.c is a program. The *.mk file in a program's folder may give it
# more prerequisites, or TEST_LIBS. One in another language is added to SCRIPTED_TESTS.

TEST_PROGRAMS = $(filter-out $(if $(SQLITE_EXTENSION),,$(call tests,contrib/sqlite)) \
	$(if $(filter 1,$(LIBCURL)),,$(call tests,bucket_sample ranges)),$(TEST_SOURCES:%.c=$(BUILD)/%))
# Where the tests look for the command, the examples and the extension.
TESTED_BUILD ?= $(BUILD)
TEST_CPPFLAGS = -DSOURCE_DIR='"$(CURDIR)"' -DBUILD_DIR='"$(abspath $(TESTED_BUILD))"'
TEST_SUPPORT = $(BUILD)/tests/libsupport.a

$(BUILD)/tests/%.o: ALL_CPPFLAGS += $(TEST_CPPFLAGS)

$(TEST_SUPPORT): $(call objects,tests/support/*.c)
	rm -f $@
	$(AR) rcs $@ $^

$(TEST_PROGRAMS): %: %.o $(TEST_SUPPORT) $(INTERNAL)
	$(LINK) $(filter %.o,$^) $(TEST_SUPPORT) $(INTERNAL) $(TEST_LIBS) $(LIBRARY_LIBS) \
		$(shell $(PKG_CONFIG) --libs check) -o $@

.PHONY: check check-nonets check-overlay test-programs
test-programs: all $(TEST_PROGRAMS)
	@:

named_tests = $(foreach name,$(1),$(or $(call tests,$(name)),$(filter %/test_$(name),$(SCRIPTED_TESTS)),\
	$(error no test is named $(name))))
CHOSEN_TESTS = $(filter-out $(call named_tests,$(SKIP)),$(if $(TESTS),$(call named_tests,$(TESTS)),\
	$(filter-out $(call tests,remote/live),$(TEST_PROGRAMS)) $(SCRIPTED_TESTS)))

check:
	@echo 'Building the tests in $(BUILD)/'
	@$(MAKE) $(JOBS) --silent all $(CHOSEN_TESTS)
	@TEST_RUNNER=$(TEST_RUNNER) tests/run.sh $(CHOSEN_TESTS)

check-nonets:
	@$(MAKE) BUILD=$(BUILD)/nonets NETS=0 check

FILE_TESTS = storage worker reads writeback stop $(if $(SQLITE_EXTENSION),contrib/sqlite)

check-overlay:
	@tests/overlay.sh $(MAKE) check TESTS='$(or $(TESTS),$(FILE_TESTS))'
