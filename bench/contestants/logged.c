/* logged.c - pinpool's transfers, through the example's B+tree, and recovery from a log of them. */
#include "bench/contestants/store_pool.h"

#include "bench/contestants/pool_settings.h"
#include "examples/btree.h"

#include <glob.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define TREE_FILE "accounts"

enum {
    ACCOUNTS_PER_COMMIT = 500,
    TRANSFERS_PER_LOOK = 1000 /* at the log's length */
};

_Static_assert(sizeof(struct account) == BTREE_RECORD_BYTES, "a record is an account");

static pp_backend *backend;
static struct btree tree;
static bool is_durable, publishes;

static void
open_tree(const struct trial *trial, unsigned index)
{
    (void) index;
    is_durable = trial->job.durable;
    publishes = *trial->bucket != '\0';
    require(pp_attach(store_path(trial, ""), &backend));
    require(btree_open(backend, TREE_FILE, PP_CREATE, &tree));
}

static void
close_tree(void)
{
    require(pp_detach(backend));
}

static void
load(uint32_t count)
{
    for (uint32_t key = 0; key < count;) {
        require(pp_begin(backend, 0));
        for (uint32_t end = MIN(count, key + ACCOUNTS_PER_COMMIT); key < end; key++)
            require(btree_put(&tree, key, &(struct account){0}));
        require(pp_commit(backend));
    }
    require(pp_checkpoint(backend));
    if (publishes)
        require(pp_await(backend, PP_LATEST, PP_REMOTE));
}

static int
credit(uint32_t key, int64_t amount)
{
    void *bytes;
    int status = btree_edit(&tree, key, offsetof(struct account, balance), sizeof amount, &bytes);

    if (status == 0)
        ((struct account *) bytes)->balance += amount;
    return status;
}

static void
transfer(struct transfer transfer)
{
    int status;

    do {
        require(pp_begin(backend, 0));
        if ((status = credit(transfer.from, -transfer.amount)) == 0)
            status = credit(transfer.to, transfer.amount);
        status = status < 0 ? (pp_rollback(backend), status) : pp_commit(backend);
    } while (status == -EDEADLK);
    require(status);
    if (is_durable)
        require(pp_await(backend, PP_LATEST, 0));
}

static int64_t
balance(uint32_t key)
{
    struct account account = {0};

    require(pp_begin(backend, 0));
    require(btree_get(&tree, key, &account));
    require(pp_commit(backend));
    return account.balance;
}

static const struct store store = {open_tree, close_tree, load, transfer, balance};

static int
run_transfers(pp_backend *own, int index, void *trial)
{
    (void) index;
    store_pool_transfer(trial, own, &store);
    return 0;
}

/* ---- Recovery ---- */

/* Shared by the pool that crashes and the one that recovers. */
static struct {
    struct books books;
    atomic_bool log_is_full;
    uint64_t launched_ns;
} * replay;

/* Stays until the pool is stopped, since its return would stop it cleanly. */
static int
fill_log(pp_backend *own, int index, void *arg)
{
    const struct trial *trial = arg;
    uint64_t random = cursor_start(trial, (unsigned) index).state;

    transfers_load(trial, &store);
    open_tree(trial, 0);

    uint64_t checkpoints = store_pool_stat(own, "checkpoints");
    uint64_t end = store_pool_stat(own, "wal_bytes") + (uint64_t) trial->job.pages * PAGE_BYTES;

    while (store_pool_stat(own, "wal_bytes") < end)
        for (int i = 0; i < TRANSFERS_PER_LOOK; i++)
            transfer(transfer_next(&random, trial->job.rows, &replay->books));
    require(pp_await(backend, PP_LATEST, 0));
    if (store_pool_stat(own, "checkpoints") != checkpoints)
        trial_fail("a checkpoint has shortened the log that was to be replayed");
    atomic_store(&replay->log_is_full, true);
    while (pp_await(own, PP_LATEST, 0) == 0)
        usleep(1000);
    return 0;
}

static void
crash_with_full_log(struct trial *trial)
{
    char command[PATH_MAX], dir[PATH_MAX], output[MESSAGE_BYTES];
    siginfo_t ended = {0};
    pid_t pool = process_fork();

    FORMAT(dir, "%s", store_path(trial, ""));
    if (pool == 0) {
        if (pp_run(dir, pool_settings(trial), 1, fill_log, trial) < 0 && !atomic_load(&replay->log_is_full))
            trial_fail("%s", pp_errmsg());
        _exit(0);
    }
    for (; !atomic_load(&replay->log_is_full); usleep(1000))
        if (waitid(P_PID, (id_t) pool, &ended, WEXITED | WNOHANG) != 0 || ended.si_pid != 0)
            trial_fail("the pool ended before its log was full");
    FORMAT(command, "%s/pinpool", trial->build_dir);
    if (!process_capture((const char *[]){command, "stop", "-D", dir, "-m", "immediate", NULL}, output,
                         sizeof output))
        trial_fail("cannot stop the pool with %s", command);
    process_wait(pool);
}

/* As after a power cut, nothing is in the OS cache. */
static void
forget_files(const struct trial *trial)
{
    glob_t logs;

    if (glob(store_path(trial, "pinpool.wal/*"), 0, NULL, &logs) != 0)
        trial_fail("the pool has left no log");
    for (size_t i = 0; i < logs.gl_pathc; i++)
        os_cache_drop(logs.gl_pathv[i], UINT64_MAX);
    globfree(&logs);
    os_cache_drop(store_path(trial, TREE_FILE), UINT64_MAX);
}

static int
audit_recovery(pp_backend *own, int index, void *trial)
{
    (void) own, (void) index;
    trial_record(trial, "ns", (double) (clock_ns() - replay->launched_ns));
    transfers_audit(trial, &store, replay->books);
    return 0;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (trial->job.work == WORK_TRANSFER) {
        store_pool_run(trial, run_transfers);
        return 0;
    }
    replay = memory_shared(sizeof *replay);
    crash_with_full_log(trial);
    forget_files(trial);
    replay->launched_ns = clock_ns();
    store_pool_run(trial, audit_recovery);
    return 0;
}
