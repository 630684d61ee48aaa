/*
 * measure.c - runs a row's rounds.
 *
 * A round gives each contestant one trial with the same seed. The order is reversed from one round to the
 * next, so that a machine whose speed drifts favours nobody.
 */
#include "bench/driver/measure.h"

#include "bench/driver/data.h"
#include "bench/driver/results.h"
#include "bench/driver/table.h"
#include "bench/trial/layout.h"
#include "bench/trial/system.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_ROUNDS = 5,
    SLOW_ROUNDS = 3,
    LEAST_POOL_PAGES = 16
};

static struct job
job_for(const struct row *row, unsigned who, unsigned shrink)
{
    struct job job = row->job;

    job.pool_pages = MAX(job.pool_pages / shrink, LEAST_POOL_PAGES);
    job.pages = MAX(job.pages / shrink, 1);
    job.rows /= shrink;
    job.processes = who == PINPOOL_PAIR ? 2 : MAX(job.processes, 1);
    job.pinning_slot = who == PINPOOL_PINNING;
    return job;
}

/* Why the contestant cannot do the job here, as far as is known without trying. */
static const char *
obstacle(const struct arena *arena, const struct job *job, unsigned who, const char *program)
{
    unsigned major = arena->blank.postgres_major;
    char path[PATH_MAX];

    if (job->is_remote && *arena->options->bucket == '\0')
        return "it needs the store that `make bench-remote` starts";
    if ((who & POSTGRES) != 0 && major < POSTGRES_PEER_MAJOR)
        return "PG_CONFIG names no server of version 18 or later";
    if ((who & POSTGRES) != 0 && job->table == TABLE_PAGES && *arena->options->extension == '\0')
        return "PostgreSQL's server headers are not installed";
    if (job->table != TABLE_PAGES && major == 0)
        return "PG_CONFIG names no server that could make the table";
    if (((who & STORES) != 0 || job->in_sqlite || job->work == WORK_SQL || job->work == WORK_PYTHON) &&
        access(FORMAT(path, "%s/%s", arena->programs_dir, program), X_OK) != 0)
        return "its headers are not installed";
    if (who == PINPOOL_BASE && work_is_logged(job->work) &&
        access(FORMAT(path, "%s/wal", arena->options->base_dir), F_OK) != 0)
        return "that version has no log";
    if (who == PINPOOL_BASE && (job->work == WORK_ASYNC || job->work == WORK_PYTHON) &&
        access(FORMAT(path, "%s/api/events.o", arena->options->base_dir), F_OK) != 0)
        return "that version has no PP_ASYNC";
    if (who == PINPOOL_BASE && job->work == WORK_WARM &&
        access(FORMAT(path, "%s/worker/warmer.o", arena->options->base_dir), F_OK) != 0)
        return "that version has no warm restart";
    if ((job->direct || who == DISK_DIRECT) && !arena->has_direct_io)
        return "the data directory's file system has no direct I/O";
    if ((uint64_t) job->pool_pages * PAGE_BYTES > (uint64_t) sysconf(_SC_PHYS_PAGES) * getpagesize() / 3 * 2)
        return "the pool would take more than two thirds of the memory";
    return NULL;
}

/* Rows of newer calls have programs of their own, so that the others also load with an older library. */
static const char *
program_for(const struct job *job, int index)
{
    if (job->work == WORK_PYTHON)
        return "python";
    if ((PEERS & 1U << index) != 0)
        return contestants[index].program;
    if (job->work == WORK_SQL)
        return "vfs";
    if (job->work == WORK_WARM)
        return "warm";
    if (work_is_logged(job->work))
        return job->in_sqlite ? "sqlite" : "logged";
    if (job->is_remote)
        return "remote";
    if (job->work == WORK_ASYNC)
        return "events";
    return work_needs_internals(job->work) ? "internals" : contestants[index].program;
}

/* A writer gets a prefix of its own. Readers of the same pages share one. */
static void
name_bucket(const struct options *options, unsigned who, struct trial *trial)
{
    static unsigned prefixes;
    static unsigned prefix_of_pages;
    static uint32_t published_pages;

    if (!trial->job.is_remote || who == NOT_PUBLISHING)
        return;

    bool writes = who == THE_WRITER || trial->job.work == WORK_TRANSFER;

    trial->is_published = !writes && trial->job.pages == published_pages;
    if (!writes && !trial->is_published) {
        published_pages = trial->job.pages;
        prefix_of_pages = ++prefixes;
    }
    FORMAT(trial->bucket, "%s/%u", options->bucket, writes ? ++prefixes : prefix_of_pages);
}

static void
run_trial(const struct arena *arena, const struct row *row, int index, unsigned round, struct trial *trial)
{
    const struct options *options = arena->options;
    unsigned who = 1U << index;
    const char *program = program_for(&row->job, index);

    *trial = arena->blank;
    trial->job = job_for(row, who, options->shrink);
    trial->seed = round + 1;
    name_bucket(options, who, trial);
    FORMAT(trial->variant, "%s", contestants[index].variant);

    const char *reason = obstacle(arena, &trial->job, who, program);

    if (reason != NULL) {
        trial->outcome = OUTCOME_MISSING;
        FORMAT(trial->message, "%s", reason);
        return;
    }
    if ((who & POSTGRES) != 0)
        FORMAT(trial->version, "%s", arena->postgres_version);
    data_prepare(arena, (who & POSTGRES) != 0, trial);
    arena_run(arena, program, who == PINPOOL_BASE ? options->base_dir : "", trial);
}

/* A contestant that drops out loses its earlier rounds, so that all the series are of one length. */
static void
record_trial(json_t *entry, const struct trial *trial)
{
    if (trial->outcome != OUTCOME_FINE) {
        json_object_clear(entry);
        json_object_set_new(entry, trial->outcome == OUTCOME_MISSING ? "missing" : "failed",
                            results_text(trial->message));
        return;
    }
    if (*trial->version != '\0')
        json_object_set_new(entry, "version", results_text(trial->version));

    json_t *figures = json_object_get(entry, "figures");

    for (const struct figure *figure = trial->figures; figure < trial->figures + trial->figure_count;
         figure++) {
        if (json_object_get(figures, figure->name) == NULL)
            json_object_set_new(figures, figure->name, json_array());
        json_array_append_new(json_object_get(figures, figure->name), json_real(figure->value));
    }
}

static void
show_progress(const struct row *row, int index, unsigned round, const struct trial *trial)
{
    const struct figure *first = &trial->figures[0];
    struct cell value = cell_figure(first->name, first->value);

    (void) fprintf(stderr, "%-18s %2u  %-18s ", row->name, round + 1, contestants[index].name);
    if (trial->outcome == OUTCOME_FINE)
        (void) fprintf(stderr, "%10s  %s\n", value.text, strcmp(first->name, "ns") == 0 ? "" : first->name);
    else
        (void) fprintf(stderr, "%s: %s\n", trial->outcome == OUTCOME_MISSING ? "missing" : "FAILED",
                       trial->message);
}

static json_t *
describe_run(const struct options *options, unsigned rounds)
{
    time_t now = time(NULL);
    char date[NAME_BYTES];

    (void) strftime(date, sizeof date, "%F", gmtime(&now));
    return json_pack("{s:o, s:s, s:i, s:i, s:i, s:o, s:{}}", "commit", results_text(options->commit), "date",
                     date, "rounds", rounds, "trial_ms", options->trial_ms, "shrink", options->shrink,
                     "settings", results_text(options->settings), "contestants");
}

bool
measure_row(const struct arena *arena, const struct row *row, json_t *results)
{
    const struct options *options = arena->options;
    unsigned rounds = options->rounds != 0 ? options->rounds : row->is_slow ? SLOW_ROUNDS : DEFAULT_ROUNDS;
    unsigned running = options_contestants(options, row);
    json_t *result = describe_run(options, rounds);
    json_t *entries = json_object_get(result, "contestants");
    bool succeeded = true;
    struct trial trial;

    for (unsigned round = 0; round < rounds; round++) {
        for (int turn = 0; turn < CONTESTANT_COUNT; turn++) {
            int index = round % 2 == 0 ? turn : CONTESTANT_COUNT - 1 - turn;

            if ((running & 1U << index) == 0)
                continue;
            if (round == 0)
                json_object_set_new(entries, contestants[index].name, json_pack("{s:{}}", "figures"));
            run_trial(arena, row, index, round, &trial);
            show_progress(row, index, round, &trial);
            record_trial(json_object_get(entries, contestants[index].name), &trial);
            if (trial.outcome != OUTCOME_FINE)
                running &= ~(1U << index);
            succeeded &= trial.outcome != OUTCOME_FAILED;
        }
    }
    results_add_row(results, row, result);
    return succeeded;
}
