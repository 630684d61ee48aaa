/*
 * postgres.c - starts a PostgreSQL server for one trial, and has its backends do the job.
 *
 * The server listens only on a socket in its own directory, and stops when this process ends. Tables of
 * rows live in a cluster with checksums. The table of pages lives in one without, since the other
 * contestants' file has none either.
 */
#include "bench/trial/layout.h"
#include "bench/trial/system.h"
#include "bench/trial/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_ARGUMENTS = 32,
    QUERY_BYTES = 2 * PATH_MAX
};

static const char *
cluster_name(const struct trial *trial)
{
    return trial->job.table == TABLE_PAGES ? "plain" : "checksummed";
}

/* Enters the clusters' directory as its owner: the server refuses to run as root. */
static void
become_owner(const struct trial *trial)
{
    struct stat dir;

    if (chdir(trial->postgres_dir) != 0 || stat(".", &dir) != 0)
        trial_fail("cannot enter %s: %s", trial->postgres_dir, strerror(errno));
    if (geteuid() == 0 && (setgroups(0, NULL) != 0 || setgid(dir.st_gid) != 0 || setuid(dir.st_uid) != 0))
        trial_fail("cannot become user %d: %s", (int) dir.st_uid, strerror(errno));
    if (access(trial->path, W_OK) != 0)
        trial_fail("user %d cannot reach %s: choose another BENCH_DATA", (int) dir.st_uid, trial->path);
}

static void
make_cluster(const struct trial *trial)
{
    char path[PATH_MAX];
    char output[MESSAGE_BYTES];
    const char *checksums = trial->job.table == TABLE_PAGES ? "--no-data-checksums" : "--data-checksums";

    if (access(cluster_name(trial), F_OK) == 0)
        return;
    if (!process_capture((const char *[]){FORMAT(path, "%s/initdb", trial->postgres_bin), "--auth=trust",
                                          "--username=bench", "--no-locale", "--no-sync", checksums,
                                          cluster_name(trial), NULL},
                         output, sizeof output))
        trial_fail("%s failed", path);
}

/* Leaves the PG* variables of the user's own servers behind, and points the clients at ours. */
static void
set_environment(const struct trial *trial)
{
    char socket_dir[PATH_MAX];

    clearenv();
    setenv("PGHOST", FORMAT(socket_dir, "%s/%s", trial->postgres_dir, cluster_name(trial)), 1);
    setenv("PGOPTIONS", "--client_min_messages=warning", 1);
    setenv("PGUSER", "bench", 1);
    setenv("PGDATABASE", "postgres", 1);
}

static noreturn void
become_server(const struct trial *trial)
{
    const struct job *job = &trial->job;
    char path[PATH_MAX];
    char options[4][NAME_BYTES * 2];
    const char *argv[MAX_ARGUMENTS] = {FORMAT(path, "%s/postgres", trial->postgres_bin),
                                       "-D",
                                       cluster_name(trial),
                                       "--listen_addresses=",
                                       "--unix_socket_directories=.",
                                       "--max_connections=16",
                                       "--autovacuum=off",
                                       "--wal_level=minimal",
                                       "--max_wal_senders=0",
                                       "--max_parallel_workers_per_gather=0",
                                       "--jit=off",
                                       FORMAT(options[0], "--shared_buffers=%u", job->pool_pages),
                                       FORMAT(options[1], "--effective_io_concurrency=%d", IO_DEPTH)};
    size_t count = 0;

    while (argv[count] != NULL)
        count++;
    if (trial->postgres_major >= POSTGRES_PEER_MAJOR) {
        argv[count++] = FORMAT(options[2], "--io_method=%s", trial->variant);
        if (job->combine_pages != 0)
            argv[count++] = FORMAT(options[3], "--io_combine_limit=%u", job->combine_pages);
        if (job->direct)
            argv[count] = "--debug_io_direct=data";
    }
    prctl(PR_SET_PDEATHSIG, SIGQUIT);
    dup2(file_open("server.log", O_WRONLY | O_CREAT | O_TRUNC), STDERR_FILENO);
    execv(path, (char *const *) argv);
    trial_fail("cannot run %s: %s", path, strerror(errno));
}

static pid_t
start_server(const struct trial *trial)
{
    char path[PATH_MAX];
    char output[MESSAGE_BYTES];
    const char *is_ready[] = {FORMAT(path, "%s/pg_isready", trial->postgres_bin), NULL};
    pid_t server = process_fork();

    if (server == 0)
        become_server(trial);
    while (!process_capture(is_ready, output, sizeof output)) {
        if (waitpid(server, NULL, WNOHANG) == 0)
            usleep(5000);
        else if (strcmp(trial->variant, "io_uring") == 0)
            trial_missing("the server does not start with io_method=io_uring");
        else
            trial_fail("the server did not start: see %s/server.log", trial->postgres_dir);
    }
    return server;
}

/* Runs the NULL-ended statements in one session. Returns what they printed, good until the next call. */
static const char *
run_sql(const struct trial *trial, const char *const statements[])
{
    static char output[MESSAGE_BYTES];
    char path[PATH_MAX];
    const char *argv[MAX_ARGUMENTS] = {FORMAT(path, "%s/psql", trial->postgres_bin), "-XAtq",
                                       "--set=ON_ERROR_STOP=1"};

    for (size_t count = 3; *statements != NULL; statements++) {
        argv[count++] = "-c";
        argv[count++] = *statements;
    }
    if (!process_capture(argv, output, sizeof output))
        trial_fail("a statement failed: see %s/server.log", trial->postgres_dir);
    return output;
}

/* The server works in the cluster's directory, so these paths hold nothing that needs quoting. */
static void
call_extension(struct trial *trial, unsigned index)
{
    char call[QUERY_BYTES];

    FORMAT(call, "SELECT bench_take_part('../../" TRIAL_FILE "', 'pages', %u)", index);
    run_sql(trial, (const char *[]){call, NULL});
}

static void
make_pages(struct trial *trial)
{
    run_sql(trial, (const char *[]){"DROP TABLE IF EXISTS pages", "CREATE TABLE pages ()",
                                    "CREATE OR REPLACE FUNCTION bench_take_part(cstring, regclass, int) "
                                    "RETURNS void LANGUAGE c STRICT AS '../" EXTENSION_FILE "'",
                                    NULL});
    call_extension(trial, 0);
}

/* Fifteen wide rows fill a page. */
static void
make_rows(const struct trial *trial, const char *table)
{
    char statements[3][QUERY_BYTES];

    FORMAT(statements[0], "DROP TABLE IF EXISTS %s", table);
    FORMAT(statements[1], "CREATE TABLE %s AS SELECT id, repeat('x', %d) FROM generate_series(1, %u) id",
           table, trial->job.table == TABLE_WIDE_ROWS ? 500 : 100, trial->job.rows);
    FORMAT(statements[2], "VACUUM (FREEZE, ANALYZE) %s", table);
    run_sql(trial, (const char *[]){statements[0], statements[1], statements[2], NULL});
}

static void
prepare(struct trial *trial)
{
    const char *table = table_name(trial->job.table);
    char query[QUERY_BYTES];
    char file[PATH_MAX];

    if (trial->job.table == TABLE_PAGES)
        make_pages(trial);
    else
        make_rows(trial, table);
    FORMAT(query, "SELECT pg_relation_filepath('%s')", table);
    FORMAT(file, "%s/%s", cluster_name(trial), run_sql(trial, (const char *[]){"CHECKPOINT", query, NULL}));
    if (symlink(file, table) != 0)
        trial_fail("cannot link %s/%s: %s", trial->postgres_dir, table, strerror(errno));
}

/* The server times the statement itself, after another has loaded the catalogs. */
static void
count_rows(struct trial *trial)
{
    const char *table = table_name(trial->job.table);
    char statements[2][QUERY_BYTES];
    char *rest;

    FORMAT(statements[0], "SELECT count(*), clock_timestamp() - statement_timestamp() FROM %s LIMIT 0",
           table);
    FORMAT(statements[1],
           "SELECT count(*), extract(epoch FROM clock_timestamp() - statement_timestamp()) FROM %s", table);

    const char *output = run_sql(trial, (const char *[]){statements[0], statements[1], NULL});

    if (strtoull(output, &rest, 10) != trial->job.rows || *rest != '|')
        trial_fail("the table should have %u rows, and the server said %s", trial->job.rows, output);
    trial_record(trial, "ns", strtod(rest + 1, NULL) * 1e9);
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    become_owner(trial);
    set_environment(trial);
    make_cluster(trial);

    pid_t server = start_server(trial);

    if (trial->job.work == WORK_PREPARE)
        prepare(trial);
    else if (trial->job.work == WORK_COUNT)
        count_rows(trial);
    else
        trial_fork(trial, call_extension);
    kill(server, SIGINT);
    if (!process_wait(server))
        trial_fail("the server did not stop cleanly: see %s/server.log", trial->postgres_dir);
    return 0;
}
