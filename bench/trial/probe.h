/*
 * probe.h - times operations that are shorter than reading the clock.
 *
 * A sample is the mean of PROBE_BATCH operations, each on another key. The keys come in a random order.
 */
#ifndef BENCH_TRIAL_PROBE_H
#define BENCH_TRIAL_PROBE_H

#include "bench/trial/system.h"
#include "bench/trial/trial.h"

enum probe_operation {
    PROBE_INSERT,
    PROBE_HIT,
    PROBE_MISS,
    PROBE_DELETE_BY_TAG,
    PROBE_DELETE_BY_BUFFER,
    PROBE_LOCK_SHARED,
    PROBE_LOCK_EXCLUSIVE,
    PROBE_HEADER_LOCK,
    PROBE_HASH,
    PROBE_COMPARE,
    PROBE_NOTHING,
    PROBE_OPERATIONS
};

enum {
    PROBE_BATCH = 128,
    PROBE_PASSES = 32,
    PROBE_STATISTICS = 7
};

/* The figures are named "OPERATION: STATISTIC". */
extern const char *const probe_operation_names[PROBE_OPERATIONS];
extern const char *const probe_statistic_names[PROBE_STATISTICS];

struct probe {
    uint32_t key_count; /* 80% of the pool's pages, in whole batches */
    uint32_t *keys;     /* 0 to key_count - 1 */
    uint64_t random;
    size_t sample_counts[PROBE_OPERATIONS];
    double *samples[PROBE_OPERATIONS];
};

void probe_begin(struct probe *probe, const struct trial *trial);
void probe_shuffle(struct probe *probe);
/* Records the figures of the operations that were timed, and frees the probe. */
void probe_end(struct probe *probe, struct trial *trial);

/* Returns false if the operation did not give the answer that it should. */
typedef bool probe_fn(void *self, uint32_t key);

static inline bool
probe_nothing(void *self, uint32_t key)
{
    (void) self;
    return key != UINT32_MAX;
}

/* Applies the operation to every key, at most twice for each of the PROBE_PASSES. */
__attribute__((always_inline)) static inline void
probe_time(struct probe *probe, enum probe_operation operation, probe_fn *apply, void *self)
{
    probe_shuffle(probe);
    for (const uint32_t *keys = probe->keys; keys < probe->keys + probe->key_count; keys += PROBE_BATCH) {
        uint64_t start_ns = clock_ns();

        for (unsigned i = 0; i < PROBE_BATCH; i++) {
            if (!apply(self, keys[i]))
                trial_fail("%s gave a wrong answer for key %u", probe_operation_names[operation], keys[i]);
            /* Keeps the compiler from merging the operations, or dropping the loop. */
            atomic_signal_fence(memory_order_seq_cst);
        }
        probe->samples[operation][probe->sample_counts[operation]++] =
            (double) (clock_ns() - start_ns) / PROBE_BATCH;
    }
}

#endif
