/* calls.c - times a contestant's calls on a file, and checks that its writes reached the kernel. */
#include "bench/contestants/calls.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RECORD_BYTES = 100,
    STEPS_PER_CLOCK_READING = 16, /* few, since a step may wait for the disk */
    LEAST_SAMPLES = 2000,
    MOST_SAMPLES = 1 << 22
};

struct caller {
    struct trial *trial;
    unsigned index;
    const struct file_calls *calls;
    void *self;
    struct {
        uint64_t number; /* of the records that this process has written */
        char rest[RECORD_BYTES - sizeof(uint64_t)];
    } __attribute__((packed)) record;
    uint64_t offset; /* of the last one */
};

/* ---- Calls in a loop ---- */

static void
step_reopen(struct caller *caller)
{
    caller->calls->close(caller->self);
    caller->calls->open(caller->self);
}

static void
write_record(struct caller *caller, uint64_t offset)
{
    caller->record.number++;
    caller->offset = offset;
    caller->calls->write(caller->self, &caller->record, RECORD_BYTES, offset);
}

static void
step_append(struct caller *caller)
{
    write_record(caller, caller->record.number * RECORD_BYTES);
    if (caller->calls->flush != NULL)
        caller->calls->flush(caller->self);
}

static void
step_sync(struct caller *caller)
{
    write_record(caller, (uint64_t) caller->index * PAGE_BYTES);
    caller->calls->sync(caller->self);
}

static struct lap
run_lap(struct caller *caller, void (*step)(struct caller *caller), uint64_t duration_ns)
{
    struct lap lap = {.start_ns = clock_ns()};

    do {
        for (unsigned i = 0; i < STEPS_PER_CLOCK_READING; i++)
            step(caller);
        lap.steps += STEPS_PER_CLOCK_READING;
        lap.end_ns = clock_ns();
    } while (lap.end_ns - lap.start_ns < duration_ns);
    return lap;
}

static void
check_last_record(const struct caller *caller)
{
    char path[PATH_MAX];
    int fd = file_open(FORMAT(path, "%s/%s", caller->trial->data_dir, caller->trial->file), O_RDONLY);
    uint64_t number = 0;

    if (pread(fd, &number, sizeof number, (off_t) caller->offset) < 0 || number != caller->record.number)
        trial_fail("the file has record %" PRIu64 " in place of %" PRIu64, number, caller->record.number);
    close(fd);
}

static void
repeat(struct caller *caller, void (*step)(struct caller *caller))
{
    struct trial *trial = caller->trial;

    run_lap(caller, step, trial->duration_ns / 8);
    trial_meet(trial);
    trial->laps[caller->index] = run_lap(caller, step, trial->duration_ns);
    check_last_record(caller);
    trial_meet(trial);
    if (caller->index == 0)
        trial_record_laps(trial);
}

/* ---- Reads beside a writer ---- */

static void
read_and_time(const struct caller *caller)
{
    struct trial *trial = caller->trial;
    struct cursor cursor = cursor_start(trial, caller->index);
    double *samples = malloc(MOST_SAMPLES * sizeof *samples);
    size_t count = 0;

    if (samples == NULL)
        trial_fail("out of memory");
    work_lap(&cursor, trial->duration_ns / 8, trial->job.pool_pages, caller->calls->read, caller->self);
    trial_meet(trial);

    uint64_t start_ns = clock_ns();

    do {
        uint64_t before_ns = clock_ns();

        caller->calls->read(caller->self, cursor_next(&cursor));
        samples[count++] = (double) (clock_ns() - before_ns);
    } while (count < LEAST_SAMPLES || (count < MOST_SAMPLES && clock_ns() - start_ns < trial->duration_ns));
    atomic_store(&trial->is_over, true);
    trial_record(trial, "ns", quantile(samples, count, 0.999));
    trial_record(trial, "median_ns", quantile(samples, count, 0.5));
    trial_record(trial, "worst_ns", quantile(samples, count, 1));
    free(samples);
    trial_meet(trial);
}

static void
write_page(void *arg, uint32_t block)
{
    static uint32_t page[PAGE_BYTES / sizeof(uint32_t)];
    const struct caller *caller = arg;

    if (page[COUNT_OF(page) - 1] == 0)
        page_fill(page, 0);
    page[STAMP_OFFSET / sizeof *page] = block;
    caller->calls->write(caller->self, page, PAGE_BYTES, (uint64_t) block * PAGE_BYTES);
}

/* Its pace is recorded too, since starving it would be an easy way to quick reads. */
static void
write_until_over(struct caller *caller)
{
    struct trial *trial = caller->trial;
    struct cursor cursor = cursor_start(trial, caller->index);

    work_lap(&cursor, trial->duration_ns / 8, 2 * (uint64_t) trial->job.pool_pages, write_page, caller);
    trial_meet(trial);

    struct lap lap = {.start_ns = clock_ns()};

    do {
        write_page(caller, cursor_next(&cursor));
        lap.steps++;
    } while (!atomic_load(&trial->is_over) && atomic_load(&trial->outcome) == OUTCOME_FINE);
    lap.end_ns = clock_ns();
    trial_meet(trial);
    trial_record(trial, "write_ns", (double) (lap.end_ns - lap.start_ns) / (double) lap.steps);
    caller->calls->sync(caller->self); /* or the next trial would run beside the kernel's write-back */
}

void
calls_work(struct trial *trial, unsigned index, const struct file_calls *calls, void *self)
{
    struct caller caller = {.trial = trial, .index = index, .calls = calls, .self = self};
    enum work work = trial->job.work;

    calls->open(self);
    if (work != WORK_READ_BESIDE_WRITER)
        repeat(&caller, work == WORK_OPEN ? step_reopen : work == WORK_APPEND ? step_append : step_sync);
    else if (index == 0)
        read_and_time(&caller);
    else
        write_until_over(&caller);
    calls->close(self);
}
