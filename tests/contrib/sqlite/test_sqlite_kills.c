/* test_sqlite_kills.c - a writer is killed at each of its steps, and a connection of each kind comes next. */
#include "tests/contrib/sqlite/support.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

enum successor {
    PLAIN_READER,
    PLAIN_WRITER,
    PLAIN_BACKUP,
    POOLED_WRITER,
};

/* A survivor is a pooled connection that stays open. In WAL mode it keeps plain ones from checkpointing. */
static const struct {
    int journal_mode;
    enum successor successor;
    bool with_survivor;
} cases[] = {
    {ROLLBACK_JOURNAL, PLAIN_READER, true},
    {ROLLBACK_JOURNAL, PLAIN_WRITER, true},
    {ROLLBACK_JOURNAL, PLAIN_BACKUP, false},
    {ROLLBACK_JOURNAL, POOLED_WRITER, false},
    {WAL, PLAIN_READER, false},
    {WAL, PLAIN_WRITER, false},
    {WAL, PLAIN_WRITER, true},
    {WAL, PLAIN_BACKUP, true},
    {WAL, POOLED_WRITER, true},
};

/* It rewrites every page, spills some before it commits, and makes the file longer or shorter. */
#define CHANGE "UPDATE item SET version = version + 1, payload = zeroblob(900 + version %% 2 * 400)"

struct round {
    int steps;
    atomic_bool go;
    atomic_bool acknowledged;
};

static int steps_left;

static void
die_at_last_step(void)
{
    if (steps_left-- == 0)
        die();
}

static int
write_until_killed(void *arg)
{
    struct round *round = arg;

    while (!round->go)
        test_pause();

    sqlite3 *pooled = connect_pooled();

    execute(pooled, "PRAGMA cache_size=2");
    steps_left = round->steps;
    before_each_step(die_at_last_step);
    execute(pooled, CHANGE);
    round->acknowledged = true;
    execute(pooled, "PRAGMA wal_checkpoint(TRUNCATE)");
    disconnect(pooled);
    return 0;
}

/* A sound database has all its rows, of one version. */
static long long
sound_version(sqlite3 *connection)
{
    execute(connection, "PRAGMA shrink_memory");
    ck_assert_str_eq(query_text(connection, "SELECT (SELECT * FROM pragma_integrity_check) || ' ' || count(*)"
                                            " || ' ' || count(DISTINCT version) FROM item"),
                     "ok 12 1");
    return query_integer(connection, "SELECT version FROM item");
}

static long long
version_of_backup(sqlite3 *source)
{
    sqlite3 *copy = connect_uri(":memory:");
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");

    ck_assert_int_eq(sqlite3_backup_step(backup, -1), SQLITE_DONE);
    ck_assert_int_eq(sqlite3_backup_finish(backup), SQLITE_OK);

    long long version = sound_version(copy);

    disconnect(copy);
    return version;
}

/* Gives the version that it leaves. It has no busy handler: nothing of the dead writer's may be in its way.
 */
static long long
succeed(enum successor successor, long long before, bool acknowledged)
{
    sqlite3 *next = successor == POOLED_WRITER ? connect_pooled() : connect_plain();

    sqlite3_busy_handler(next, NULL, NULL);

    long long version = successor == PLAIN_BACKUP ? version_of_backup(next) : sound_version(next);

    ck_assert_int_ge(version, before + acknowledged);
    ck_assert_int_le(version, before + 1);
    if (successor == PLAIN_WRITER || successor == POOLED_WRITER) {
        /* By more than the dead writer did, though the change counter may reach the same value. */
        execute(next, "UPDATE item SET version = version + 3; PRAGMA wal_checkpoint");
        version += 3;
    }
    disconnect(next);
    return version;
}

/* With all of the database in the pool, and none of it marked, so that a stale page would be served. */
static sqlite3 *
connect_warm(void)
{
    sqlite3 *pooled = connect_pooled();
    struct timespec long_ago[] = {{.tv_sec = 1}, {.tv_sec = 1}};

    execute(pooled, "PRAGMA wal_checkpoint(TRUNCATE)");
    disconnect(pooled);
    ck_assert_int_eq(utimensat(AT_FDCWD, "app.db", long_ago, 0), 0);
    pooled = connect_pooled();
    ck_assert_int_eq(scan_items(pooled), 0);
    return pooled;
}

/* The writer is forked while we have no connection, as SQLite requires. False once it outlives its steps. */
static bool
kill_and_succeed(struct round *round, enum successor successor, bool with_survivor)
{
    pid_t writer = child_start(write_until_killed, round);
    sqlite3 *pooled = connect_warm();
    long long version = sound_version(pooled);

    if (!with_survivor)
        disconnect(pooled);
    round->go = true;

    bool killed = child_was_killed(writer);

    version = succeed(successor, version, round->acknowledged);
    if (!with_survivor)
        pooled = connect_pooled();
    ck_assert_int_eq(sound_version(pooled), version);
    disconnect(pooled);
    return killed;
}

START_TEST(writer_that_is_killed_at_any_step_leaves_a_sound_database)
{
    struct round *round = shared_alloc(sizeof *round);
    sqlite3 *plain = connect_plain();
    pp_file *file;
    int steps = 0;

    execute(plain,
            "PRAGMA auto_vacuum=FULL; PRAGMA journal_mode=%s;"
            "CREATE TABLE item(id INTEGER PRIMARY KEY, version, payload);"
            "WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n LIMIT 12)"
            "INSERT INTO item SELECT i, 0, zeroblob(1300) FROM n",
            cases[_i].journal_mode == WAL ? "WAL" : "DELETE");
    disconnect(plain);
    pool_start(SETTINGS("shared_buffers=1MB", "io_workers=1"));

    /* Or the pool would see for itself, at the next open, that the file has changed. */
    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "app.db", PP_RDONLY | PP_NO_FD, &file));
    do
        *round = (struct round){.steps = steps++};
    while (kill_and_succeed(round, cases[_i].successor, cases[_i].with_survivor));
    ck_assert_int_gt(steps, 20);
    assert_ok(pp_detach(backend));
    pool_assert_idle();

    /* Nothing lands late: writing the pool out leaves the file alone. */
    struct stat before;
    struct stat after;

    ck_assert_int_eq(stat("app.db", &before), 0);
    pool_stop();
    ck_assert_int_eq(stat("app.db", &after), 0);
    ck_assert_mem_eq(&before.st_mtim, &after.st_mtim, sizeof before.st_mtim);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_kills");
    TCase *tcase = sqlite_case(suite, "kills");

    tcase_add_loop_test(tcase, writer_that_is_killed_at_any_step_leaves_a_sound_database, 0,
                        sizeof cases / sizeof *cases);
    return suite;
}
