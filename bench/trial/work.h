/*
 * work.h - the loop that every contestant runs, so that all of them do the same work.
 *
 * A contestant supplies only the step: how it gets one page. All are given the same blocks in the same
 * order, and each page must carry the number of the block that was asked for.
 */
#ifndef BENCH_TRIAL_WORK_H
#define BENCH_TRIAL_WORK_H

#include "bench/trial/system.h"
#include "bench/trial/trial.h"

#include <inttypes.h>

/* Past PostgreSQL's page header, and in its cache line. */
enum {
    STAMP_OFFSET = 32,
    EDIT_OFFSET = 40
};

/* An endless sequence of block numbers. */
struct cursor {
    uint64_t state;
    uint32_t pages;
    bool sequential;
};

static inline struct cursor
cursor_start(const struct trial *trial, unsigned index)
{
    const struct job *job = &trial->job;
    uint64_t seed = (trial->seed * MAX_PROCESSES + index) * UINT64_C(0x9e3779b97f4a7c15);

    return (struct cursor){job->sequential ? 0 : seed, job->pages, job->sequential};
}

/* Knuth's MMIX generator. Only its upper half is used: the low bits have short periods. */
static inline uint32_t
random_next(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t) (*state >> 32);
}

static inline uint32_t
random_below(uint64_t *state, uint32_t limit)
{
    return (uint32_t) ((uint64_t) random_next(state) * limit >> 32);
}

static inline uint32_t
cursor_next(struct cursor *cursor)
{
    if (!cursor->sequential)
        return random_below(&cursor->state, cursor->pages);
    if (cursor->state == cursor->pages)
        cursor->state = 0;
    return (uint32_t) cursor->state++;
}

/* Fills a page from its stamp on, with bytes that no disk can compress. */
static inline void
page_fill(void *page, uint32_t block)
{
    uint32_t *words = page;
    uint64_t state = block;

    for (size_t i = STAMP_OFFSET / sizeof *words; i < PAGE_BYTES / sizeof *words; i++)
        words[i] = random_next(&state);
    words[STAMP_OFFSET / sizeof *words] = block;
}

static inline void
page_read(const void *page, uint32_t block)
{
    uint32_t stamp = ((const uint32_t *) page)[STAMP_OFFSET / sizeof stamp];

    if (stamp != block)
        trial_fail("asked for block %" PRIu32 " and got block %" PRIu32, block, stamp);
}

static inline uint64_t *
page_edit_word(void *page)
{
    return (uint64_t *) page + EDIT_OFFSET / sizeof(uint64_t);
}

/* Brings a run of pages into the contestant's cache, by its fastest means. */
typedef void work_load_fn(void *self, uint32_t first, uint32_t count);
typedef void work_step_fn(void *self, uint32_t block);

/*
 * Fills the pool, so that a miss has to evict. One process reads the pages in, and the others then touch
 * them, since each has its own page tables. A bulk scan starts on an empty pool, or it would find hits.
 */
static inline void
work_load(struct trial *trial, unsigned index, work_load_fn *load, void *self)
{
    const struct job *job = &trial->job;
    uint32_t count = job->pages < job->pool_pages ? job->pages : job->pool_pages;

    if (job->bulk)
        return;
    if (index == 0)
        load(self, job->pages - count, count);
    trial_meet(trial);
    if (index != 0)
        load(self, job->pages - count, count);
}

/* Always inlined, so that the step is too. */
__attribute__((always_inline)) static inline struct lap
work_lap(struct cursor *cursor, uint64_t duration_ns, uint64_t least_steps, work_step_fn *step, void *self)
{
    enum {
        STEPS_PER_CLOCK_READING = 512
    };
    struct lap lap = {.start_ns = clock_ns()};

    do {
        for (unsigned i = 0; i < STEPS_PER_CLOCK_READING; i++)
            step(self, cursor_next(cursor));
        lap.steps += STEPS_PER_CLOCK_READING;
        lap.end_ns = clock_ns();
    } while (lap.end_ns - lap.start_ns < duration_ns || lap.steps < least_steps);
    return lap;
}

/* Warms up, then repeats the step for the trial's duration. Edits start once evictions meet dirty pages. */
__attribute__((always_inline)) static inline void
work_repeat(struct trial *trial, unsigned index, work_step_fn *step, void *self)
{
    const struct job *job = &trial->job;
    bool evicts_edits = job->work == WORK_EDIT && job->pages > job->pool_pages;
    struct cursor cursor = cursor_start(trial, index);

    work_lap(&cursor, trial->duration_ns / 8, evicts_edits ? 2 * job->pool_pages : 0, step, self);
    trial_meet(trial);
    trial->laps[index] = work_lap(&cursor, trial->duration_ns, 0, step, self);
    trial_meet(trial);
    if (index == 0)
        trial_record_laps(trial);
}

/* Dirties every page, and returns how many nanoseconds the checkpoint then took. */
static inline double
work_checkpoint(const struct trial *trial, work_step_fn *edit, void (*checkpoint)(void *self), void *self)
{
    for (uint32_t block = 0; block < trial->job.pages; block++)
        edit(self, block);

    uint64_t start_ns = clock_ns();

    checkpoint(self);
    return (double) (clock_ns() - start_ns);
}

#endif
