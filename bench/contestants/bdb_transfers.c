/* bdb_transfers.c - transfers in Berkeley DB's transactional B-tree. */
#include "bench/contestants/bdb.h"

#include "bench/contestants/transfers.h"
#include "bench/trial/layout.h"

#include <endian.h>

enum {
    LOG_BUFFER_BYTES = 1 << 20,
    ACCOUNTS_PER_COMMIT = 500
};

static DB_ENV *environment;
static DB *accounts;

/* A record, with what the calls need to name it. The key is big-endian, so that its bytes sort as it does. */
struct entry {
    uint32_t number;
    struct account account;
    DBT key, value;
};

static void
entry_init(struct entry *entry, uint32_t key)
{
    *entry = (struct entry){.number = htobe32(key),
                            .key = {.data = &entry->number, .size = sizeof entry->number},
                            .value = {.data = &entry->account,
                                      .size = sizeof entry->account,
                                      .ulen = sizeof entry->account,
                                      .flags = DB_DBT_USERMEM}};
}

/* With DB_LOG_ZERO a log file is filled beforehand, so that a sync has no metadata to write. */
static void
open_store(const struct trial *trial, unsigned index)
{
    (void) index;
    environment = environment_new(trial);
    require(environment->set_lg_dir(environment, STORE_DIR), "place its log");
    require(environment->set_lg_bsize(environment, LOG_BUFFER_BYTES), "size its log buffer");
    require(environment->log_set_config(environment, DB_LOG_ZERO, trial->job.durable), "fill its log files");
    require(environment->set_lk_detect(environment, DB_LOCK_DEFAULT), "detect deadlocks");
    require(environment->set_flags(environment, DB_TXN_NOSYNC, !trial->job.durable), "set its durability");
    environment_open(environment, trial, DB_CREATE | DB_INIT_TXN | DB_INIT_LOG | DB_INIT_LOCK);
    require(db_create(&accounts, environment, 0), "make a handle");
    require(accounts->open(accounts, NULL, STORE_DIR "/accounts", NULL, DB_BTREE, DB_CREATE | DB_AUTO_COMMIT,
                           0600),
            "open the accounts");
}

static void
close_store(void)
{
    require(accounts->close(accounts, DB_NOSYNC), "close the accounts");
    require(environment->close(environment, 0), "close its environment");
}

static DB_TXN *
begin(void)
{
    DB_TXN *transaction;

    require(environment->txn_begin(environment, NULL, &transaction, 0), "begin");
    return transaction;
}

static void
load(uint32_t count)
{
    struct entry entry;

    for (uint32_t key = 0; key < count;) {
        DB_TXN *transaction = begin();

        do {
            entry_init(&entry, key);
            require(accounts->put(accounts, transaction, &entry.key, &entry.value, 0), "add an account");
        } while (++key < count && key % ACCOUNTS_PER_COMMIT != 0);
        require(transaction->commit(transaction, DB_TXN_NOSYNC), "commit");
    }
    require(environment->txn_checkpoint(environment, 0, 0, 0), "make a checkpoint");
}

/* DB_RMW takes the write lock at once, which spares the deadlocks of an upgrade. */
static int
credit(DBC *cursor, uint32_t key, int64_t amount)
{
    struct entry entry;

    entry_init(&entry, key);

    int status = cursor->get(cursor, &entry.key, &entry.value, DB_SET | DB_RMW);

    entry.account.balance += amount;
    return status != 0 ? status : cursor->put(cursor, &entry.key, &entry.value, DB_CURRENT);
}

static void
transfer(struct transfer transfer)
{
    for (;;) {
        DB_TXN *transaction = begin();
        DBC *cursor;

        require(accounts->cursor(accounts, transaction, &cursor, 0), "open a cursor");

        int status = credit(cursor, transfer.from, -transfer.amount);

        if (status == 0)
            status = credit(cursor, transfer.to, transfer.amount);
        require(cursor->close(cursor), "close a cursor");
        if (status != DB_LOCK_DEADLOCK) {
            require(status, "change an account");
            require(transaction->commit(transaction, 0), "commit");
            return;
        }
        require(transaction->abort(transaction), "roll back");
    }
}

static int64_t
balance(uint32_t key)
{
    struct entry entry;

    entry_init(&entry, key);
    require(accounts->get(accounts, NULL, &entry.key, &entry.value, 0), "find an account");
    return entry.account.balance;
}

void
bdb_run_transfers(struct trial *trial)
{
    transfers_run(trial, &(struct store){open_store, close_store, load, transfer, balance});
}
