## check-upgrade: upgrade a busy pool of the first release, which is built from git's history

FIRST_RELEASE_COMMIT = 6cb24cdc77e5dfa9cc104f01684adf333d79d10d
FIRST_RELEASE = $(BUILD)/first-release

$(FIRST_RELEASE)/build/pinpool:
	@mkdir -p $(FIRST_RELEASE)
	git archive --output=$(FIRST_RELEASE).tar $(FIRST_RELEASE_COMMIT)
	tar --extract --file=$(FIRST_RELEASE).tar --directory=$(FIRST_RELEASE)
	$(MAKE) $(JOBS) --directory=$(FIRST_RELEASE) BUILD=build CFLAGS=-O0 SQLITE=0 all

$(FIRST_RELEASE)/counter: tests/upgrade/counter.c $(FIRST_RELEASE)/build/pinpool
	$(CC) $(WARNINGS) -Werror -I$(FIRST_RELEASE)/include $< -L$(FIRST_RELEASE)/build -lpinpool -o $@

.PHONY: check-upgrade
check-upgrade: all $(FIRST_RELEASE)/counter
	@tests/upgrade/check.sh $(abspath $(FIRST_RELEASE)/build $(BUILD) $(FIRST_RELEASE)/counter)
