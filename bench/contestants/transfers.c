/*
 * transfers.c - times a store's transfers, and audits it afterwards.
 *
 * The tellers work without a break, and their parent counts what they commit between two moments. Laps of
 * their own would charge a store whose waiters sleep for the time that the last one takes to wake up.
 */
#include "bench/contestants/transfers.h"

#include "bench/trial/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    LARGEST_AMOUNT = 100,
    POLL_NS = 200 * 1000
};

struct teller {
    alignas(128) atomic_uint_fast64_t transfers;
    struct books books;
    pid_t pid;
};

struct counter {
    atomic_bool is_closed;
    struct teller tellers[MAX_PROCESSES];
};

const char *
store_path(const struct trial *trial, const char *name)
{
    static char path[PATH_MAX];

    return FORMAT(path, "%s/" STORE_DIR "/%s", trial->data_dir, name);
}

struct transfer
transfer_next(uint64_t *random, uint32_t accounts, struct books *books)
{
    struct transfer transfer;

    transfer.from = random_below(random, accounts);
    transfer.to = random_below(random, accounts - 1);
    transfer.to += transfer.to >= transfer.from;
    transfer.amount = 1 + random_below(random, LARGEST_AMOUNT);
    books->moment += transfer.amount * ((int64_t) transfer.to - transfer.from);
    return transfer;
}

void
transfers_load(const struct trial *trial, const struct store *store)
{
    store->open(trial, 0);
    store->load(trial->job.rows);
    store->close();

    /* Or the first syncs would pay for the load, and for the removal of the last trial's files. */
    file_system_sync(trial->data_dir);
}

void
transfers_audit(const struct trial *trial, const struct store *store, struct books expected)
{
    struct books found = {0};

    store->open(trial, 0);
    for (uint32_t key = 0; key < trial->job.rows; key++) {
        int64_t balance = store->balance(key);

        found.total += balance;
        found.moment += balance * key;
    }
    store->close();
    if (found.total != expected.total)
        trial_fail("the balances add up to %" PRId64 ", not %" PRId64, found.total, expected.total);
    if (found.moment != expected.moment)
        trial_fail("the balances are not those that the transfers should have left");
}

static noreturn void
be_teller(struct trial *trial, const struct store *store, struct counter *counter, unsigned index)
{
    struct teller *self = &counter->tellers[index];
    uint64_t random = cursor_start(trial, index).state;

    store->open(trial, index);
    for (uint32_t key = 0; store->balance != NULL && key < trial->job.rows; key += 16)
        store->balance(key); /* every leaf, for this process's page tables or cache */
    trial_meet(trial);
    for (uint64_t done = 1; !atomic_load_explicit(&counter->is_closed, memory_order_relaxed); done++) {
        store->transfer(transfer_next(&random, trial->job.rows, &self->books));
        atomic_store_explicit(&self->transfers, done, memory_order_relaxed);
    }
    store->close();
    _exit(0);
}

/* Sleeps for at least that long, and until more than `count` transfers are done. */
static struct lap
count_after(const struct trial *trial, struct counter *counter, uint64_t sleep_ns, uint64_t count)
{
    for (;; sleep_ns = POLL_NS) {
        struct lap lap = {0};
        siginfo_t ended = {0};

        nanosleep(&(struct timespec){(time_t) (sleep_ns / 1000000000), (long) (sleep_ns % 1000000000)}, NULL);
        lap.end_ns = clock_ns();
        for (unsigned i = 0; i < trial->job.processes; i++)
            lap.steps += atomic_load(&counter->tellers[i].transfers);
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0) {
            atomic_store(&counter->is_closed, true);
            trial_fail("one of the processes ended early");
        }
        if (lap.steps > count)
            return lap;
    }
}

uint64_t
transfers_run(struct trial *trial, const struct store *store)
{
    struct counter *counter = memory_shared(sizeof *counter);
    struct books books = {0};

    transfers_load(trial, store);
    for (unsigned i = 0; i < trial->job.processes; i++) {
        pid_t pid = process_fork();

        if (pid == 0)
            be_teller(trial, store, counter, i);
        counter->tellers[i].pid = pid;
    }
    count_after(trial, counter, 0, 0);

    struct lap warm = count_after(trial, counter, trial->duration_ns / 8, 0);
    struct lap end = count_after(trial, counter, trial->duration_ns, warm.steps);
    double ns = (double) (end.end_ns - warm.end_ns) / (double) (end.steps - warm.steps);

    atomic_store(&counter->is_closed, true);
    for (unsigned i = 0; i < trial->job.processes; i++) {
        if (!process_wait(counter->tellers[i].pid))
            trial_fail("one of the processes failed");
        books.moment += counter->tellers[i].books.moment;
    }
    if (store->balance != NULL)
        transfers_audit(trial, store, books);
    trial_record(trial, "ns", ns);
    trial_record(trial, "per_second", 1e9 / ns);
    return end.steps - warm.steps;
}
