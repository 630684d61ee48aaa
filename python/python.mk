## python: the Python package, for PYTHONPATH=build/python
## wheel: the same as a wheel, in build/

PYTHON ?= /usr/bin/python3
# Empty if that Python is missing, is older than 3.11 or has no headers, and in a cross build.
PYTHON_INCLUDE := $(if $(EMULATED),,$(patsubst %/Python.h,%,$(wildcard $(shell $(PYTHON) -c \
	'import sys, sysconfig; sys.version_info < (3, 11) or print(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null))))
PYTHON_EXTENSION = $(BUILD)/python/pinpool/_native.abi3.so
PYTHON_FILES = $(addprefix $(BUILD)/,$(wildcard python/pinpool/*.py python/pinpool/*.pyi) python/pinpool/py.typed)
PYTHON_PACKAGE = $(if $(PYTHON_INCLUDE),$(PYTHON_EXTENSION) $(PYTHON_FILES))

TIDY_FLAGS += $(addprefix -isystem ,$(PYTHON_INCLUDE)) -DPYTHON='"$(PYTHON)"'
TIDY_SKIP += $(if $(PYTHON_INCLUDE),,$(wildcard python/native/*.c))

$(BUILD)/python/native/%.o: ALL_CFLAGS += -isystem $(PYTHON_INCLUDE) -fvisibility=hidden

$(PYTHON_EXTENSION): $(call objects,python/native/*.c) | $(BUILD)/libpinpool.so $(BUILD)/pinpool
	@mkdir -p $(@D)
	$(LINK) -shared $^ -L$(BUILD) -lpinpool -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../..' -o $@

$(PYTHON_FILES) $(BUILD)/bench/contestants/python.py: $(BUILD)/%: %
	@mkdir -p $(@D)
	cp $< $@

$(BUILD)/bench/contestants/python.o: ALL_CPPFLAGS += -DPYTHON='"$(PYTHON)"'
bench-build: $(if $(PYTHON_PACKAGE),$(PYTHON_PACKAGE) $(addprefix $(BUILD)/bench/contestants/,python python.py))

.PHONY: python wheel
python: $(PYTHON_PACKAGE)
	@$(if $^,:,$(error $(PYTHON) is not Python 3.11 or later with its headers: run make deps, or set PYTHON))

wheel: $(BUILD)/libpinpool.so
	PINPOOL_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir $(BUILD) ./python
	rm -rf python/build python/pinpool.egg-info
