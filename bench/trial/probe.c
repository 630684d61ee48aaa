/* probe.c - a probe's keys, and the statistics of its samples. */
#include "bench/trial/probe.h"

#include "bench/trial/work.h"

#include <math.h>
#include <stdlib.h>

const char *const probe_operation_names[PROBE_OPERATIONS] = {"insert",
                                                             "hit",
                                                             "miss",
                                                             "delete by tag",
                                                             "delete by buffer",
                                                             "LWLock shared",
                                                             "LWLock exclusive",
                                                             "header lock",
                                                             "hash",
                                                             "compare",
                                                             "no-op"};
const char *const probe_statistic_names[PROBE_STATISTICS] = {"avg", "min", "q1",       "median",
                                                             "q3",  "p99", "deviation"};

static void *
allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);

    if (memory == NULL)
        trial_fail("out of memory");
    return memory;
}

void
probe_begin(struct probe *probe, const struct trial *trial)
{
    uint32_t batches = trial->job.pool_pages / 5 * 4 / PROBE_BATCH;

    if (batches == 0)
        trial_fail("the pool is too small for a batch of %d keys", PROBE_BATCH);
    *probe = (struct probe){.key_count = batches * PROBE_BATCH, .random = trial->seed};
    probe->keys = allocate(probe->key_count, sizeof *probe->keys);
    for (uint32_t key = 0; key < probe->key_count; key++)
        probe->keys[key] = key;
    for (int operation = 0; operation < PROBE_OPERATIONS; operation++)
        probe->samples[operation] = allocate((size_t) batches * 2 * PROBE_PASSES, sizeof(double));
}

void
probe_shuffle(struct probe *probe)
{
    for (uint32_t left = probe->key_count; left > 1; left--) {
        uint32_t other = random_below(&probe->random, left);
        uint32_t key = probe->keys[other];

        probe->keys[other] = probe->keys[left - 1];
        probe->keys[left - 1] = key;
    }
}

static void
record_statistics(struct trial *trial, const char *operation, double *samples, size_t count)
{
    double mean = 0;
    double variance = 0;
    char name[NAME_BYTES];

    for (size_t i = 0; i < count; i++)
        mean += samples[i] / (double) count;
    for (size_t i = 0; i < count; i++)
        variance += (samples[i] - mean) * (samples[i] - mean) / (double) count;

    double values[PROBE_STATISTICS] = {mean,
                                       quantile(samples, count, 0),
                                       quantile(samples, count, 0.25),
                                       quantile(samples, count, 0.5),
                                       quantile(samples, count, 0.75),
                                       quantile(samples, count, 0.99),
                                       sqrt(variance)};

    for (int i = 0; i < PROBE_STATISTICS; i++)
        trial_record(trial, FORMAT(name, "%s: %s", operation, probe_statistic_names[i]), values[i]);
}

void
probe_end(struct probe *probe, struct trial *trial)
{
    for (int operation = 0; operation < PROBE_OPERATIONS; operation++) {
        if (probe->sample_counts[operation] > 0)
            record_statistics(trial, probe_operation_names[operation], probe->samples[operation],
                              probe->sample_counts[operation]);
        free(probe->samples[operation]);
    }
    free(probe->keys);
}
