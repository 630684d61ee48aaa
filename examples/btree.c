/*
 * btree.c - accounts in the B+tree of btree.h. Usage: btree DIR
 *
 * Four processes fill the tree at once, and then move money between its accounts. Each stage has a pool of
 * its own, so the tree comes from the disk.
 */
#include "btree.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    WRITERS = 4,
    ACCOUNTS = 100000,
    ACCOUNTS_PER_COMMIT = 10,
    TRANSFERS = 40000,
    OPENING_BALANCE = 1000
};

/* A record begins with this. */
struct account {
    int64_t balance;
    uint64_t number;
};

/* Exiting is safe anywhere: the pool rolls the transaction back and frees its locks. */
static void
must(int status)
{
    if (status >= 0)
        return;
    (void) fprintf(stderr, "btree: %s (%s)\n", pp_errmsg(), strerror(-status));
    _Exit(EXIT_FAILURE);
}

/* Distinct keys in a scattered order. */
static uint64_t
key_of(uint64_t number)
{
    return number * 0x9e3779b97f4a7c15U;
}

static int
open_accounts(const struct btree *tree, uint64_t batch)
{
    int status = 0;

    for (uint64_t i = 0; status == 0 && i < ACCOUNTS_PER_COMMIT; i++) {
        struct account account = {OPENING_BALANCE, batch * ACCOUNTS_PER_COMMIT + i};
        char record[BTREE_RECORD_BYTES] = {0};

        status = btree_put(tree, key_of(account.number), memcpy(record, &account, sizeof account));
    }
    return status;
}

static int
credit(const struct btree *tree, uint64_t number, int64_t amount)
{
    int64_t balance;
    void *bytes;
    int status = btree_edit(tree, key_of(number), offsetof(struct account, balance), sizeof balance, &bytes);

    if (status == 0) {
        memcpy(&balance, bytes, sizeof balance);
        balance += amount;
        memcpy(bytes, &balance, sizeof balance);
    }
    return status;
}

static int
transfer(const struct btree *tree, uint64_t number)
{
    int64_t amount = (int64_t) (number % 100);
    int status = credit(tree, number * 7919 % ACCOUNTS, -amount);

    return status < 0 ? status : credit(tree, number * 104729 % ACCOUNTS, amount);
}

/* `count` transactions, which the writers share out. */
struct stage {
    int (*work)(const struct btree *tree, uint64_t number);
    uint64_t count;
};

static int
write_stage(pp_backend *backend, int index, void *arg)
{
    const struct stage *stage = arg;
    struct btree tree;
    int status;

    must(btree_open(backend, "tree", PP_CREATE, &tree));
    for (uint64_t number = (uint64_t) index; number < stage->count; number += WRITERS) {
        do {
            must(pp_begin(backend, 0));
            status = stage->work(&tree, number);
            status = status < 0 ? (pp_rollback(backend), status) : pp_commit(backend);
        } while (status == -EDEADLK);
        must(status);
    }
    must(pp_await(backend, PP_LATEST, 0)); /* one wait for the disk covers all of them */
    return EXIT_SUCCESS;
}

static int
audit(pp_backend *backend, int index, void *arg)
{
    struct btree tree;
    struct btree_node root;
    uint64_t found = 0;
    int64_t total = 0;

    (void) index, (void) arg;
    must(btree_open(backend, "tree", PP_RDONLY, &tree));
    for (uint64_t number = 0; number < ACCOUNTS; number++) {
        char record[BTREE_RECORD_BYTES] = {0};
        struct account account;

        must(pp_begin(backend, 0));
        must(btree_get(&tree, key_of(number), record));
        must(pp_commit(backend));
        memcpy(&account, record, sizeof account);
        found += account.number == number;
        total += account.balance;
    }
    must((int) pp_pread(tree.file, &root, sizeof root, 0));
    printf("found %" PRIu64 " of %d keys in a tree of %" PRIu32 " levels\n", found, ACCOUNTS, root.level + 1);
    printf("the balances add up to %" PRId64 "\n", total);
    return found == ACCOUNTS && total == (int64_t) ACCOUNTS * OPENING_BALANCE ? EXIT_SUCCESS : EXIT_FAILURE;
}

int
main(int argc, char **argv)
{
    /* Smaller than the tree, so pages come and go while it is searched. */
    const char *const settings[] = {"page_size=4kB", "shared_buffers=12MB", NULL};
    struct stage stages[] = {{open_accounts, ACCOUNTS / ACCOUNTS_PER_COMMIT}, {transfer, TRANSFERS}};
    int failed = 0;

    if (argc != 2) {
        (void) fprintf(stderr, "usage: btree DIR\n");
        return 2;
    }
    for (size_t i = 0; failed == 0 && i < 2; i++)
        failed = pp_run(argv[1], settings, WRITERS, write_stage, &stages[i]);
    if (failed == 0)
        failed = pp_run(argv[1], settings, 1, audit, NULL);
    must(failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
