/* lmdb.c - LMDB's transfers. It has one writer at a time, and so no deadlocks. */
#include "bench/contestants/transfers.h"

#include <lmdb.h>
#include <string.h>

static MDB_env *environment;
static MDB_dbi accounts;

static void
require(int status, const char *action)
{
    if (status != 0)
        trial_fail("LMDB cannot %s: %s", action, mdb_strerror(status));
}

static MDB_txn *
begin(unsigned flags)
{
    MDB_txn *transaction;

    require(mdb_txn_begin(environment, NULL, flags, &transaction), "begin");
    return transaction;
}

/* No MDB_WRITEMAP: with MDB_NOSYNC its manual warns that a crash can then corrupt the database. */
static void
open_store(const struct trial *trial, unsigned index)
{
    (void) index;
    require(mdb_env_create(&environment), "make a handle");
    require(mdb_env_set_mapsize(environment, 1 << 30), "size its map");
    require(mdb_env_open(environment, store_path(trial, ""), trial->job.durable ? 0 : MDB_NOSYNC, 0600),
            "open");

    MDB_txn *transaction = begin(0);

    require(mdb_dbi_open(transaction, NULL, MDB_INTEGERKEY, &accounts), "open the accounts");
    require(mdb_txn_commit(transaction), "commit");
}

static void
close_store(void)
{
    mdb_env_close(environment);
}

static void
load(uint32_t count)
{
    MDB_txn *transaction = begin(0);
    struct account account = {0};

    for (uint32_t key = 0; key < count; key++)
        require(mdb_put(transaction, accounts, &(MDB_val){sizeof key, &key},
                        &(MDB_val){sizeof account, &account}, MDB_APPEND),
                "add an account");
    require(mdb_txn_commit(transaction), "commit");
}

static void
credit(MDB_cursor *cursor, uint32_t key, int64_t amount)
{
    struct account account;
    MDB_val name = {sizeof key, &key}, value;

    require(mdb_cursor_get(cursor, &name, &value, MDB_SET), "find an account");
    memcpy(&account, value.mv_data, sizeof account);
    account.balance += amount;
    require(mdb_cursor_put(cursor, &name, &(MDB_val){sizeof account, &account}, MDB_CURRENT),
            "change an account");
}

static void
transfer(struct transfer transfer)
{
    MDB_txn *transaction = begin(0);
    MDB_cursor *cursor;

    require(mdb_cursor_open(transaction, accounts, &cursor), "open a cursor");
    credit(cursor, transfer.from, -transfer.amount);
    credit(cursor, transfer.to, transfer.amount);
    require(mdb_txn_commit(transaction), "commit");
}

static int64_t
balance(uint32_t key)
{
    MDB_txn *transaction = begin(MDB_RDONLY);
    MDB_val value;

    require(mdb_get(transaction, accounts, &(MDB_val){sizeof key, &key}, &value), "find an account");

    int64_t found = ((const struct account *) value.mv_data)->balance;

    mdb_txn_abort(transaction);
    return found;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    FORMAT(trial->version, "LMDB %d.%d.%d", MDB_VERSION_MAJOR, MDB_VERSION_MINOR, MDB_VERSION_PATCH);
    transfers_run(trial, &(struct store){open_store, close_store, load, transfer, balance});
    return 0;
}
