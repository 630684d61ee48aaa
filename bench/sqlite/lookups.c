/*
 * lookups.c - random point lookups with a small cache_size, through the default VFS, mmap and pinpool.
 * Usage: lookups EXTENSION [--quick]
 *
 * The database fits the kernel's cache and the pool. In each round the contestants take turns at the same
 * keys, and every row is checked. Timings drift, so the result is the median of the rounds' ratios.
 */
#include "pinpool.h"

#include <ftw.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_VFS,
    MMAP,
    PINPOOL,
    CONTESTANTS
};

enum {
    MOST_ROUNDS = 21,
    CACHE_PAGES = 16,
    PAYLOAD_BYTES = 100,
};

struct plan {
    const char *extension;
    int rows;
    int lookups; /* in one turn */
    int rounds;
};

struct workload {
    const char *title;
    const char *journal_mode;
    bool one_transaction;
};

struct contestant {
    sqlite3 *connection;
    sqlite3_stmt *lookup;
    double nanoseconds[MOST_ROUNDS]; /* for one lookup */
};

static const struct workload workloads[] = {
    {"in one transaction", "DELETE", true},
    {"a transaction each, WAL", "WAL", false},
    {"a transaction each, journal", "DELETE", false},
};

/* ---- SQLite ---- */

static void
give_up(const char *cause)
{
    (void) fprintf(stderr, "lookups: %s\n", cause);
    _exit(EXIT_FAILURE);
}

static sqlite3 *
connect_to(const char *vfs)
{
    sqlite3 *connection;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;

    if (sqlite3_open_v2("lookups.db", &connection, flags, vfs) != SQLITE_OK)
        give_up(sqlite3_errmsg(connection));
    return connection;
}

/* Frees `sql`. */
static void
execute(sqlite3 *connection, char *sql)
{
    if (!sql || sqlite3_exec(connection, sql, NULL, NULL, NULL) != SQLITE_OK)
        give_up(sqlite3_errmsg(connection));
    sqlite3_free(sql);
}

static void
create_database(const struct plan *plan)
{
    sqlite3 *connection = connect_to(NULL);
    char *message = NULL;

    sqlite3_enable_load_extension(connection, true);
    if (sqlite3_load_extension(connection, plan->extension, NULL, &message) != SQLITE_OK)
        give_up(message);
    execute(connection,
            sqlite3_mprintf("CREATE TABLE item(id INTEGER PRIMARY KEY, twice, payload);"
                            "WITH RECURSIVE n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT %d)"
                            "INSERT INTO item SELECT i, 2 * i, randomblob(%d) FROM n",
                            plan->rows, PAYLOAD_BYTES));
    sqlite3_close(connection);
}

static void
set_journal_mode(const char *mode)
{
    sqlite3 *connection = connect_to(NULL);

    execute(connection, sqlite3_mprintf("PRAGMA journal_mode=%s", mode));
    sqlite3_close(connection);
}

static void
contestant_open(struct contestant *contestant, int kind)
{
    sqlite3 *connection = connect_to(kind == PINPOOL ? "pinpool" : NULL);

    /* The scan warms whichever cache this contestant has. */
    execute(connection,
            sqlite3_mprintf("PRAGMA cache_size=%d; PRAGMA mmap_size=%d; SELECT sum(twice) FROM item",
                            CACHE_PAGES, kind == MMAP ? 1 << 30 : 0));
    if (sqlite3_prepare_v2(connection, "SELECT twice, payload FROM item WHERE id = ?", -1,
                           &contestant->lookup, NULL) != SQLITE_OK)
        give_up(sqlite3_errmsg(connection));
    contestant->connection = connection;
}

/* ---- Measuring ---- */

static double
now_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double) now.tv_sec * 1e9 + (double) now.tv_nsec;
}

static void
take_turn(struct contestant *contestant, const struct plan *plan, const struct workload *workload, int round)
{
    sqlite3_stmt *lookup = contestant->lookup;
    unsigned short seed[3] = {(unsigned short) round, 1, 2};
    double start = now_nanoseconds();

    if (workload->one_transaction)
        execute(contestant->connection, sqlite3_mprintf("BEGIN"));
    for (int i = 0; i < plan->lookups; i++) {
        long id = nrand48(seed) % plan->rows;

        sqlite3_bind_int64(lookup, 1, id);
        if (sqlite3_step(lookup) != SQLITE_ROW)
            give_up(sqlite3_errmsg(contestant->connection));
        if (sqlite3_column_int64(lookup, 0) != 2 * id || sqlite3_column_bytes(lookup, 1) != PAYLOAD_BYTES)
            give_up("a lookup found the wrong row");
        sqlite3_reset(lookup);
    }
    if (workload->one_transaction)
        execute(contestant->connection, sqlite3_mprintf("COMMIT"));
    contestant->nanoseconds[round] = (now_nanoseconds() - start) / plan->lookups;
}

static int
compare_doubles(const void *left, const void *right)
{
    double difference = *(const double *) left - *(const double *) right;

    return (difference > 0) - (difference < 0);
}

static void
report(const struct contestant contestants[], int kind, const struct workload *workload, int rounds)
{
    static const char *const names[] = {"default VFS", "mmap_size", "pinpool"};
    double times[MOST_ROUNDS];
    double ratios[MOST_ROUNDS];

    for (int round = 0; round < rounds; round++) {
        times[round] = contestants[kind].nanoseconds[round];
        ratios[round] = contestants[DEFAULT_VFS].nanoseconds[round] / times[round];
    }
    qsort(times, (size_t) rounds, sizeof *times, compare_doubles);
    qsort(ratios, (size_t) rounds, sizeof *ratios, compare_doubles);
    printf("%-28s %-12s %9.0f", kind == DEFAULT_VFS ? workload->title : "", names[kind], times[rounds / 2]);
    if (kind != DEFAULT_VFS)
        printf(" %7.2fx  %.2f-%.2f", ratios[rounds / 2], ratios[rounds / 4], ratios[rounds * 3 / 4]);
    printf("\n");
}

static void
measure(const struct plan *plan, const struct workload *workload)
{
    struct contestant contestants[CONTESTANTS];

    set_journal_mode(workload->journal_mode);
    for (int kind = 0; kind < CONTESTANTS; kind++)
        contestant_open(&contestants[kind], kind);
    for (int round = 0; round < plan->rounds; round++)
        for (int turn = 0; turn < CONTESTANTS; turn++)
            take_turn(&contestants[(round + turn) % CONTESTANTS], plan, workload, round);
    for (int kind = 0; kind < CONTESTANTS; kind++) {
        report(contestants, kind, workload, plan->rounds);
        sqlite3_finalize(contestants[kind].lookup);
        sqlite3_close(contestants[kind].connection);
    }
}

/* The VFS attaches for itself: pp_run serves only to keep a pool running meanwhile. */
static int
run(pp_backend *backend, int index, void *arg)
{
    const struct plan *plan = arg;

    (void) backend, (void) index;
    create_database(plan);
    printf("SQLite %s, %d rows of %d bytes, cache_size=%d, %d rounds of %d lookups\n\n", sqlite3_libversion(),
           plan->rows, PAYLOAD_BYTES, CACHE_PAGES, plan->rounds, plan->lookups);
    printf("%-28s %-12s %9s %8s  %s\n", "lookups", "through", "ns each", "speed", "quartiles");
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        measure(plan, &workloads[i]);
    return EXIT_SUCCESS;
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void) status, (void) type, (void) walk;
    return remove(path);
}

int
main(int argc, char **argv)
{
    bool quick = argc == 3 && strcmp(argv[2], "--quick") == 0;
    struct plan plan =
        quick ? (struct plan){NULL, 20000, 2000, 3} : (struct plan){NULL, 800000, 20000, MOST_ROUNDS};
    char extension[PATH_MAX];
    char dir[] = "/tmp/pinpool-sqlite-XXXXXX";

    if (argc != 2 && !quick) {
        (void) fprintf(stderr, "usage: lookups EXTENSION [--quick]\n");
        return 2;
    }
    plan.extension = realpath(argv[1], extension);
    if (!plan.extension || !mkdtemp(dir) || chdir(dir) != 0) {
        perror(plan.extension ? dir : argv[1]);
        return EXIT_FAILURE;
    }

    int failed = pp_run(dir, NULL, 1, run, &plan);

    if (failed < 0)
        (void) fprintf(stderr, "lookups: %s\n", pp_errmsg());
    nftw(dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
