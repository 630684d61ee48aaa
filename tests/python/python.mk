## check-python-install: install the package in new virtual environments, from its wheel and from git, and test it
## check-python-lint: ruff on all Python, and mypy on the package

# Python is not built with AddressSanitizer, whose runtime must come first, and frees little before it exits.
PYTHON_SANITIZER = $(if $(findstring -fsanitize=address,$(CFLAGS)),\
	LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
PYTHON_TEST = $(if $(PYTHON_PACKAGE),$(BUILD)/tests/python/test_python)

SCRIPTED_TESTS += $(PYTHON_TEST)
test-programs: $(PYTHON_TEST)

# It takes the names of modules, classes or tests.
$(PYTHON_TEST): $(PYTHON_PACKAGE) $(BUILD)/flags tests/python/python.mk
	@mkdir -p $(@D)
	printf '#!/bin/sh\n%s "$$@"\n' $(call quoted,$(PYTHON_SANITIZER) PYTHONPATH="$(abspath $(BUILD))/python" \
		PINPOOL_PROGRAM="$(abspath $(BUILD))/pinpool" PINPOOL_SOURCE="$(CURDIR)" PYTHONDONTWRITEBYTECODE=1 \
		exec $(PYTHON) "$(CURDIR)/tests/python/run.py") >$@
	chmod +x $@

RUFF_VERSION = 0.16.9
RUFF ?= $(or $(shell command -v ruff),$(BUILD)/ruff/bin/ruff)

$(BUILD)/ruff/bin/ruff:
	@command -v micromamba >/dev/null || { echo 'Install ruff, or micromamba to fetch it.' >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(BUILD))/ruff --channel conda-forge ruff=$(RUFF_VERSION)

.PHONY: check-python-install check-python-lint
check-python-lint: $(filter $(BUILD)/%,$(RUFF))
	@$(RUFF) check --quiet --no-cache .
	@$(RUFF) format --quiet --no-cache --diff --exclude '*.md' .
	@$(PYTHON) -m mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy python/pinpool \
		bench/contestants/python.py

check-python-install: all wheel
	MAKE='$(MAKE)' tests/python/install.sh $(PYTHON) $(BUILD)/pinpool-$(VERSION)-*.whl
