## format: lay the C code out as .clang-format says
## check-format: verify that layout
## check-tidy: clang-tidy; TIDY_SOURCES=base/conf.c picks files
## check-shell: shellcheck
## check-man: mandoc's checks of the manual pages

SOURCES = $(filter-out build/% $(BUILD)/%,$(wildcard */*.[ch] */*/*.[ch] */*/*/*.[ch]))
SCRIPTS = $(filter-out build/% $(BUILD)/%,$(wildcard .ci/run .ci/*.sh */*.sh */*/*.sh */*/*/*.sh))
# A *.mk file adds to TIDY_SKIP what cannot be parsed without a particular machine's headers.
TIDY_SOURCES ?= $(filter-out $(TIDY_SKIP),$(filter %.c,$(SOURCES)))

# How many steps the analyzer may spend on a function. With its own default, 225000, the run takes four times as long.
TIDY_STEPS ?= 12000

.PHONY: format check-format check-tidy check-shell check-man

format:
	@clang-format -i $(SOURCES)

check-format:
	@clang-format --dry-run --Werror $(SOURCES)

check-tidy:
	@$(MAKE) $(JOBS) --keep-going --output-sync $(TIDY_SOURCES:%=tidy/%)

tidy/%: %
	@clang-tidy --quiet $< -- -fno-caret-diagnostics -std=c11 $(ALL_CPPFLAGS) $(TEST_CPPFLAGS) $(TIDY_FLAGS) \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS)

check-shell:
	@shellcheck --external-sources $(SCRIPTS)

check-man:
	@mandoc -T lint -W warning man/*.[1-9]
