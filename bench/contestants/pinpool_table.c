/* pinpool_table.c - counts the rows of a PostgreSQL table with the heap reader. */
#include "bench/contestants/pinpool_part.h"
#include "contrib/postgres/heap.h"

/* A scan of a table that is all in the pool is short, so the trial takes the median of several. */
enum {
    CACHED_SCANS = 9
};

static const char *const counters[] = {
    "reads",          "splits_leading_cached", "splits_later_cached", "splits_in_progress",
    "splits_segment", "pins_forwarded"};

/* Visits the first `width` blocks of every `stride`, as a bitmap scan with wide ranges does. */
struct ranges {
    pp_block next, end;
    pp_block stride, width;
};

static struct ranges
ranges_of(const struct part *part)
{
    uint32_t count = part->trial->job.ranges;
    uint64_t bytes;

    require(pp_size(part->file, &bytes));

    pp_block pages = bytes / PAGE_BYTES;

    if (count == 0)
        return (struct ranges){.end = pages, .stride = pages, .width = pages};
    if (pages / count < 4)
        trial_missing("the table is too small for %" PRIu32 " ranges", count);
    return (struct ranges){.end = pages / count * count, .stride = pages / count, .width = pages / count / 4};
}

static pp_block
ranges_next(void *arg, void *extra)
{
    struct ranges *ranges = arg;

    (void) extra;
    if (ranges->next % ranges->stride == ranges->width)
        ranges->next += ranges->stride - ranges->width;
    return ranges->next < ranges->end ? ranges->next++ : PP_END;
}

struct warming {
    struct ranges ranges;
    uint64_t random;
    bool skips_half;
};

static pp_block
warming_next(void *arg, void *extra)
{
    struct warming *warming = arg;
    pp_block block;

    do
        block = ranges_next(&warming->ranges, extra);
    while (block != PP_END && warming->skips_half && random_below(&warming->random, 2) == 0);
    return block;
}

static void
warm_pool(struct part *part)
{
    struct warming warming = {ranges_of(part), part->trial->seed,
                              part->trial->job.warmth == WARMTH_HALF_POOL};
    pp_stream *stream;
    pp_page page;

    require(pp_stream_open(part->file, warming_next, &warming, 0, 0, &stream));
    while (require(pp_stream_next(stream, &page, NULL)) == 1)
        require(pp_release(&page));
    require(pp_stream_close(stream));
}

/* Returns how many nanoseconds the scan took. */
static double
scan_once(struct part *part)
{
    const struct job *job = &part->trial->job;
    struct heap_slot slot = {.mode = job->pinning_slot ? HEAP_SLOT_PINS : HEAP_SLOT_BORROWS};
    struct ranges ranges = ranges_of(part);
    unsigned flags = job->bulk ? PP_BULK : 0;
    struct heap_scan *scan;
    uint64_t live = 0;
    uint64_t start_ns = clock_ns();
    int status;

    if (job->ranges == 0)
        require(heap_scan_range(part->file, 0, PP_END, flags, &scan));
    else
        require(heap_scan_open(part->file, ranges_next, &ranges, flags, &scan));
    while ((status = heap_scan_next(scan, &slot)) == 1)
        live += slot.row.state == HEAP_LIVE;
    if (status < 0)
        trial_fail("%s", heap_scan_error(scan, &(pp_block){0}));
    require(heap_scan_close(scan));

    if (job->ranges == 0 ? live != job->rows : live == 0)
        trial_fail("counted %" PRIu64 " rows in a table of %" PRIu32, live, job->rows);
    return (double) (clock_ns() - start_ns);
}

static uint64_t
counter(struct part *part, size_t index)
{
    uint64_t value;

    require(pp_stat(part->backend, counters[index], &value));
    return value;
}

void
table_count(struct part *part)
{
    const struct job *job = &part->trial->job;
    size_t scans = job->warmth == WARMTH_POOL && job->table == TABLE_WIDE_ROWS ? CACHED_SCANS : 1;
    uint64_t before[COUNT_OF(counters)];
    double times[CACHED_SCANS];

    if (job->warmth == WARMTH_POOL || job->warmth == WARMTH_HALF_POOL)
        warm_pool(part);
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        before[i] = counter(part, i);
    for (size_t i = 0; i < scans; i++)
        times[i] = scan_once(part);
    trial_record(part->trial, "ns", quantile(times, scans, 0.5));
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        trial_record(part->trial, counters[i], (double) (counter(part, i) - before[i]) / (double) scans);
}
