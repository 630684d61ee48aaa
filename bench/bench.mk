## bench: the benchmark; docs/performance.md describes its variables
## bench-sqlite: only its rows for the SQLite VFS
## bench-remote: its rows for an object store, on a MinIO that it starts
## bench-smoke: run the benchmark at a tiny size
## bench-docs: publish the last run in docs/ and the README
## bench-clean: remove the benchmark's data

PG_CONFIG ?= pg_config
# Outside the checkout, since PostgreSQL's server does not run as root and must be able to reach it.
BENCH_DATA ?= /var/tmp/pinpool-bench-$(shell id -u)

BENCH = $(BUILD)/bench
BENCH_TRIAL = $(call objects,bench/trial/*.c)
bench_part = $(patsubst %,$(BENCH)/contestants/%.o,$(1))
BENCH_DELAY = $(call bench_part,delay) $(BUILD)/tests/remote/proxy.o

# The peers are looked for only when they are wanted.
ifneq ($(filter bench bench-sqlite bench-build bench-smoke,$(MAKECMDGOALS)),)
bench_if_header = $(shell $(CC) $(CPPFLAGS) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo $(2))
BENCH_STORES := $(call bench_if_header,db.h,bdb) $(call bench_if_header,lmdb.h,lmdb) $(if $(SQLITE_EXTENSION),sqlite vfs)
BENCH_PG_INCLUDE := $(shell $(PG_CONFIG) --includedir-server 2>/dev/null)
BENCH_PG_VERSION := $(word 2,$(shell $(PG_CONFIG) --version 2>/dev/null))
# PostgreSQL 18 added this header.
BENCH_EXTENSION := $(if $(wildcard $(BENCH_PG_INCLUDE)/storage/aio.h),$(BENCH)/postgres-$(BENCH_PG_VERSION)/extension.so)
ifneq ($(BASE),)
BENCH_BASE := $(BENCH)/base/$(or $(shell git rev-parse --verify --quiet '$(BASE)^{commit}'),$(error BASE=$(BASE) names no commit))/build
endif
endif

TIDY_SKIP += bench/extension/extension.c

$(BENCH)/bench: $(call objects,bench/driver/*.c) $(BENCH_TRIAL)
	$(LINK) $^ -ljansson -lm -o $@

# RUNPATH, unlike RPATH, gives way to LD_LIBRARY_PATH, by which the driver picks BASE's library.
$(BENCH)/contestants/pinpool: $(call objects,bench/contestants/pinpool*.c contrib/postgres/*.c) $(call bench_part,calls)
$(BENCH)/contestants/logged: $(call bench_part,logged store_pool transfers) | $(BUILD)/pinpool
$(BENCH)/contestants/remote: $(call bench_part,remote pinpool_pages store_pool transfers) $(BENCH_DELAY) | $(BUILD)/pinpool
$(addprefix $(BENCH)/contestants/,events python warm): %: %.o
$(addprefix $(BENCH)/contestants/,sqlite vfs): %: %.o $(call bench_part,sqlite_common store_pool transfers) | $(SQLITE_EXTENSION)
$(addprefix $(BENCH)/contestants/,sqlite vfs): private BENCH_LIBS = $(SQLITE_LIBS)
$(addprefix $(BENCH)/contestants/,pinpool events python warm logged remote sqlite vfs): $(call bench_part,pool_settings) $(BENCH_TRIAL) $(BUILD)/libpinpool.so
	$(LINK) $(filter %.o,$^) -L$(BUILD) -lpinpool -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../..' $(BENCH_LIBS) -lm -o $@

$(BENCH)/contestants/internals: $(call objects,bench/contestants/internals*.c) \
		$(call bench_part,pool_settings) $(BENCH_TRIAL) $(INTERNAL)
	$(LINK) $^ $(LIBRARY_LIBS) -lm -o $@

$(BENCH)/contestants/gets: %: %.o $(BENCH_DELAY) $(BENCH_TRIAL) $(INTERNAL)
	$(LINK) $^ $(LIBRARY_LIBS) -lm -o $@

$(BENCH)/contestants/bdb: BENCH_LIBS = -ldb
$(BENCH)/contestants/fio: BENCH_LIBS = -ljansson
$(BENCH)/contestants/lmdb: BENCH_LIBS = -llmdb
$(BENCH)/contestants/kernel: $(call bench_part,calls)
$(BENCH)/contestants/bdb: $(call bench_part,bdb_transfers)
$(addprefix $(BENCH)/contestants/,bdb disk lmdb): $(call bench_part,transfers)
$(addprefix $(BENCH)/contestants/,bdb disk fio kernel lmdb postgres): %: %.o $(BENCH_TRIAL)
	$(LINK) $^ $(BENCH_LIBS) -lm -o $@

# Its headers come first, since it has a storage/ too. Some builds include <xlocale.h>, which glibc has
# dropped, so they get an empty one.
$(BENCH)/postgres-%/extension.so: bench/extension/extension.c $(wildcard bench/trial/*) $(BUILD)/flags
	@mkdir -p $(@D)
	touch $(@D)/xlocale.h
	$(CC) -D_GNU_SOURCE -isystem $(BENCH_PG_INCLUDE) -idirafter . -idirafter $(@D) \
		-idirafter $(shell $(PG_CONFIG) --includedir) $(WARNINGS) $(CFLAGS) -fno-strict-aliasing -fwrapv \
		-fPIC -fvisibility=hidden -shared $(filter %.c,$^) -lm -o $@

$(BENCH)/base/%/build/libpinpool.so:
	mkdir -p $(BENCH)/base/$*
	git archive $* | tar -x -C $(BENCH)/base/$*
	$(MAKE) -C $(BENCH)/base/$* BUILD=build BASE= build/libpinpool.so

BENCH_COMMAND = $(BENCH)/bench --pg-config='$(PG_CONFIG)' --extension='$(BENCH_EXTENSION)' \
	--base='$(abspath $(BENCH_BASE))' --commit='$(shell git describe --always --dirty 2>/dev/null)'

.PHONY: bench bench-sqlite bench-remote bench-build bench-smoke bench-docs bench-clean

bench-build: $(BENCH)/bench $(BENCH_EXTENSION) $(addsuffix /libpinpool.so,$(BENCH_BASE)) \
	$(addprefix $(BENCH)/contestants/,pinpool events warm internals logged remote gets kernel disk fio postgres $(BENCH_STORES))

bench bench-sqlite: bench-build
bench-sqlite: ROWS = vfs,sqlite*

# A trial has to span several of remote_interval. Trials that share their processors with the store scatter widely.
bench-remote: $(BENCH)/bench $(addprefix $(BENCH)/contestants/,logged remote gets)
bench-remote: ROWS = remote
bench-remote: TRIAL_MS = 3000
bench-remote: ROUNDS = 15
bench-remote: BENCH_BUCKET = s3://pinpool
bench-remote: WITH_STORE = STORE_TOOLS=$(abspath build/minio) tests/remote/with-store.sh

# Against BASE, the peers run only if they are asked for.
bench bench-sqlite bench-remote:
	$(WITH_STORE) $(WRAP) $(BENCH_COMMAND) --bucket='$(BENCH_BUCKET)' --data='$(BENCH_DATA)' \
		--output=$(BENCH) --rows='$(ROWS)' \
		--peers='$(or $(PEERS),$(if $(BASE),none))' --rounds='$(ROUNDS)' --trial-ms='$(TRIAL_MS)' \
		--shrink='$(SHRINK)' --settings='$(SETTINGS)'

bench-smoke: bench-build
	bench/smoke.sh $(BENCH_COMMAND)

bench-docs: $(BENCH)/bench | $(filter bench,$(MAKECMDGOALS))
	$(BENCH)/bench --output=$(BENCH) --publish=docs

bench-clean:
	rm -rf '$(BENCH_DATA)'/shrink-*
	test ! -d '$(BENCH_DATA)' || rmdir --ignore-fail-on-non-empty '$(BENCH_DATA)'
