/* report.c - what the stress test found, as text or JSON. */
#include "cli/stress/stress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_PROBLEMS_SHOWN = 10,
    MAX_IOS_SHOWN = 20,
    PERCENTILES = 5
};

static const struct {
    const char *name;
    double share;
} percentiles[PERCENTILES] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};

void
stress_problem(struct stress *stress, const char *format, ...)
{
    char problem[STRESS_PROBLEM_BYTES + 64];
    va_list values;

    if (stress->problem_count++ >= MAX_PROBLEMS_SHOWN)
        return;
    va_start(values, format);
    (void) vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    print_note("%s", problem);
    json_array_append_new(stress->problems, text_to_json(problem));
}

void
stress_describe_waits(const struct survey *survey)
{
    struct process_info process;
    struct io_info io;
    int ios = 0;

    for (uint32_t slot = 0; slot < survey->pool.all_slots; slot++)
        if (inspect_process(survey->inspector, slot, &process) && (process.waits_for || process.pins > 0))
            print_note("  slot %u, pid %d (%s): %u pins, waits for %s, buffer %" PRId64 ", held by slot %d",
                       slot, process.pid, process.role, process.pins,
                       process.waits_for ? process.waits_for : "nothing", process.wait_buffer,
                       process.holder_slot);
    for (uint32_t handle = 0; handle < survey->pool.handles && ios < MAX_IOS_SHOWN; handle++) {
        if (!inspect_io(survey->inspector, handle, &io))
            continue;
        print_note("  I/O %u: %s, %s, file %" PRId64 ", %u blocks from %" PRIu64
                   ", started by slot %d, held by slot %d",
                   handle, io.operation, io.state, io.file, io.blocks, io.block, io.started_by, io.held_by);
        ios++;
    }
}

uint64_t
stress_kills(const struct stress *stress)
{
    return stress->forked_kills + stress->attached_kills + stress->worker_kills;
}

uint64_t
stress_operations_done(const struct board *board)
{
    uint64_t operations = 0;

    for (int i = 0; i < board->jobs; i++)
        operations += AO_load(&board->seats[i].operations);
    return operations;
}

struct latency {
    uint64_t count;
    uint64_t ns[PERCENTILES];
};

struct totals {
    double seconds;
    uint64_t operations, pages_checked, transfers, retries, shortages, steps_cut_short;
    struct latency latencies[STRESS_OPERATIONS];
};

/* Each percentile is the upper edge of its bucket. */
static struct latency
latency_of(const struct board *board, int operation)
{
    uint64_t up_to[LATENCY_BUCKETS];
    struct latency latency = {0};

    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
        for (int i = 0; i < board->jobs; i++)
            latency.count += board->seats[i].latency[operation][bucket];
        up_to[bucket] = latency.count;
    }
    for (unsigned i = 0, bucket = 0; i < PERCENTILES && latency.count > 0; i++) {
        while ((double) up_to[bucket] < percentiles[i].share * (double) latency.count)
            bucket++;
        latency.ns[i] = latency_bucket_ns(bucket + 1);
    }
    return latency;
}

static struct totals
add_up(const struct stress *stress)
{
    const struct board *board = stress->board;
    struct totals totals = {.seconds = (double) (stress->worked_ns + 1) / 1e9,
                            .operations = stress_operations_done(board)};

    for (int i = 0; i < board->jobs; i++) {
        totals.pages_checked += board->seats[i].pages_checked;
        totals.transfers += board->seats[i].transfers;
        totals.retries += board->seats[i].retries;
        totals.shortages += board->seats[i].shortages;
        totals.steps_cut_short += board->seats[i].steps_cut_short;
    }
    for (int operation = 0; operation < STRESS_OPERATIONS; operation++)
        totals.latencies[operation] = latency_of(board, operation);
    return totals;
}

static void
print_latencies(const struct board *board, const struct totals *totals)
{
    printf("\n%-10s %10s", "operation", "count");
    for (int i = 0; i < PERCENTILES; i++)
        printf(" %10s", percentiles[i].name);
    for (int operation = 0; operation < STRESS_OPERATIONS; operation++) {
        const struct latency *latency = &totals->latencies[operation];

        if (!stress_operation_is_used(board, (enum stress_operation) operation))
            continue;
        printf("\n%-10s %10" PRIu64, stress_operation_name((enum stress_operation) operation),
               latency->count);
        for (int i = 0; i < PERCENTILES; i++)
            printf(" %10s", latency->count ? format_duration((double) latency->ns[i]).text : "-");
    }
    printf("\n\n");
}

static void
print_report(const struct stress *stress, const struct totals *totals)
{
    const struct settings *settings = &stress->in_force;

    printf("%d backends for %.1f s on %u buffers of %s; %s, %s; seed %" PRIu64 "\n", stress->board->jobs,
           totals->seconds, settings->shared_buffers, format_bytes(settings->page_size).text,
           settings_io_method_name(settings->io_method), settings->io_direct ? "direct" : "buffered",
           stress->seed);
    printf("%s operations/s, %s pages checked/s, %s transfers/s\n",
           format_count((double) totals->operations / totals->seconds).text,
           format_count((double) totals->pages_checked / totals->seconds).text,
           format_count((double) totals->transfers / totals->seconds).text);
    if (stress->board->killing)
        printf("%" PRIu64 " kills in %" PRIu64 " rounds: %" PRIu64 " forked backends, %" PRIu64
               " attached, %" PRIu64 " workers\n",
               stress_kills(stress), stress->rounds, stress->forked_kills, stress->attached_kills,
               stress->worker_kills);
    if (stress->board->logged)
        printf("%" PRIu64 " transactions verified as serializable; %" PRIu64 " retries\n",
               stress->transactions_verified, totals->retries);
    if (stress->crashes > 0)
        printf("%" PRIu64 " crashes, of which %" PRIu64 " lost commits that nobody had awaited; %" PRIu64
               " starts and %" PRIu64 " WAL writers killed\n",
               stress->crashes, stress->crashes_with_loss, stress->starts_killed, stress->wal_writer_kills);
    if (stress->board->resizing)
        printf("%" PRIu64 " resizes, to between %u and %u buffers; %" PRIu64 " more given up\n",
               stress->resizes, stress->smallest_size, stress->largest_size, stress->resizes_given_up);
    print_latencies(stress->board, totals);
    for (int i = 0; i < STRESS_COUNTERS; i++)
        printf("%-22s %12" PRIu64 "\n", stress_counter_names[i], stress->counters[i]);
    printf("%-22s %12" PRIu64 "\n", "steps_cut_short", totals->steps_cut_short);
    printf("%-22s %12" PRIu64 "\n\n", "buffer_shortages", totals->shortages);
    if (stress->problem_count > 0)
        printf("FAILED (problems found: %u)\n", stress->problem_count);
    else
        printf("ok: %" PRIu64 " pages verified from disk, and the balances add up\n", stress->pages_verified);
}

static void
set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t) count));
}

static json_t *
latencies_json(const struct totals *totals)
{
    json_t *latencies = json_object();

    for (int operation = 0; operation < STRESS_OPERATIONS; operation++) {
        json_t *latency = json_object();

        set_count(latency, "count", totals->latencies[operation].count);
        for (int i = 0; i < PERCENTILES; i++)
            set_count(latency, percentiles[i].name, totals->latencies[operation].ns[i]);
        json_object_set_new(latencies, stress_operation_name((enum stress_operation) operation), latency);
    }
    return latencies;
}

static json_t *
report_json(const struct stress *stress, const struct totals *totals)
{
    const struct settings *settings = &stress->in_force;
    json_t *report = json_pack("{sb sO ss sb sf sf}", "ok", stress->problem_count == 0, "problems",
                               stress->problems, "io_method", settings_io_method_name(settings->io_method),
                               "io_direct", settings->io_direct != 0, "seconds", totals->seconds,
                               "operations_per_second", (double) totals->operations / totals->seconds);
    const struct {
        const char *key;
        uint64_t count;
    } counts[] = {
        {"seed", stress->seed},
        {"backends", (uint64_t) stress->board->jobs},
        {"buffers", settings->shared_buffers},
        {"rounds", stress->rounds},
        {"operations", totals->operations},
        {"transfers", totals->transfers},
        {"pages_checked", totals->pages_checked},
        {"pages_verified", stress->pages_verified},
        {"buffer_shortages", totals->shortages},
        {"steps_cut_short", totals->steps_cut_short},
        {"kills", stress_kills(stress)},
        {"forked_kills", stress->forked_kills},
        {"attached_kills", stress->attached_kills},
        {"worker_kills", stress->worker_kills},
        {"wal_writer_kills", stress->wal_writer_kills},
        {"crashes", stress->crashes},
        {"crashes_with_loss", stress->crashes_with_loss},
        {"starts_killed", stress->starts_killed},
        {"transactions_verified", stress->transactions_verified},
        {"retries", totals->retries},
        {"resizes", stress->resizes},
        {"resizes_given_up", stress->resizes_given_up},
        {"smallest_size", stress->smallest_size},
        {"largest_size", stress->largest_size},
    };

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        set_count(report, counts[i].key, counts[i].count);
    for (int i = 0; i < STRESS_COUNTERS; i++)
        set_count(report, stress_counter_names[i], stress->counters[i]);
    json_object_set_new(report, "latency_ns", latencies_json(totals));
    return report;
}

int
stress_report(const struct stress *stress, bool json)
{
    struct totals totals = add_up(stress);

    if (!json)
        print_report(stress, &totals);
    else if (print_json(report_json(stress, &totals)) != EXIT_OK)
        return EXIT_FAILED;
    return stress->problem_count > 0 ? EXIT_FAILED : EXIT_OK;
}
