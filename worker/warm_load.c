/*
 * warm_load.c - reads a list's blocks back.
 *
 * Each pass takes a band of ranks, file by file and block by block. A list that fits the pool is one band.
 * Of a longer one the hotter bands come first, until the pool is full.
 */
#include "worker/warmer.h"

#include "storage/descriptors.h"
#include "storage/warm_list.h"

#include <inttypes.h>

enum {
    MOST_IN_FLIGHT = 64,
    MOST_FAILED_READS = 8, /* of one file in one pass, before the rest of it is left */
    RETRY_PAUSE_MS = 1,
    CTIME_TICK_MS = 20
};

struct band {
    int lowest, highest;
};

struct loader {
    struct bufmgr *bufmgr;
    struct warm_list list;
    uint64_t loaded;
    struct first_error trouble;

    /* The present file, and its neighbouring blocks that have yet to be started. */
    struct preload_target target;
    uint32_t failed_reads;
    pp_block first;
    uint32_t count;
    uint32_t heats[MAX_COMBINE_PAGES];

    aio_ref in_flight[MOST_IN_FLIGHT];
    uint64_t started, finished;
};

/* ---- Reads. Of the errors, -ERANGE ends a file, and any other the whole load ---- */

static int
check_going_on(const struct loader *self)
{
    const struct member *member = self->bufmgr->member;

    return member_pool_open(member) && warmer_is_wanted(member) ? 0 : -ESHUTDOWN;
}

/* A stop, a truncate or an unlink should wait only for the reads that have begun. */
static void
withdraw_reads_in_the_way(const struct loader *self)
{
    struct aio *aio = self->bufmgr->aio;

    for (uint64_t i = self->finished; i < self->started; i++) {
        aio_ref io = self->in_flight[i % MOST_IN_FLIGHT];

        if (!member_pool_open(aio->member) || call_holding(aio, aio_handle(aio, io)->file, HOLD_PINS))
            aio_abandon(aio, io);
    }
}

static int
finish_oldest(struct loader *self)
{
    struct bufmgr *bufmgr = self->bufmgr;
    aio_ref io = self->in_flight[self->finished % MOST_IN_FLIGHT];
    const struct aio_handle *handle = aio_handle(bufmgr->aio, io);

    withdraw_reads_in_the_way(self);

    int status = aio_wait(bufmgr->aio, io, NO_DEADLINE);

    if (status < 0)
        return status;

    uint32_t arrived = preload_count_arrived(bufmgr, io);

    self->loaded += arrived;
    member_count(bufmgr->member, COUNT_BLOCKS_WARMED, arrived);
    if (arrived < handle->count && aio_result(bufmgr->aio, io) != -ECANCELED) {
        self->failed_reads += handle->file == self->target.file;
        first_error_note(&self->trouble, fail_page(bufmgr, tag_of(handle->file, handle->block), EIO,
                                                   "a read from here on failed, or brought a bad page"));
    }
    aio_keep(bufmgr->aio, io, false);
    self->finished++;
    return 0;
}

static int
finish_all_but(struct loader *self, uint64_t count)
{
    int status = 0;

    while (status == 0 && self->started - self->finished > count)
        status = finish_oldest(self);
    return status;
}

static uint64_t
depth(const struct bufmgr *bufmgr)
{
    uint64_t wanted =
        min_u64(member_setting(bufmgr->member, effective_io_concurrency), aio_most_in_flight(bufmgr->aio));

    return max_u64(min_u64(wanted, MOST_IN_FLIGHT), 1);
}

static int
start_some(struct loader *self, uint32_t *done)
{
    struct bufmgr *bufmgr = self->bufmgr;
    struct preload preload = {self->target, self->first + *done, self->count - *done, self->heats + *done, 0};
    int status = finish_all_but(self, depth(bufmgr) - 1);

    if (status < 0 || (status = check_going_on(self)) < 0)
        return status;
    if (self->failed_reads >= MOST_FAILED_READS)
        return -ERANGE;
    descriptors_close_stale(bufmgr->storage);
    status = preload_start(bufmgr, &preload);
    *done += preload.count;
    if (preload.io) {
        aio_keep(bufmgr->aio, preload.io, true);
        self->in_flight[self->started++ % MOST_IN_FLIGHT] = preload.io;
    }
    if (status != -EAGAIN)
        return status;
    withdraw_reads_in_the_way(self);
    clock_sleep(RETRY_PAUSE_MS * NS_PER_MS);
    return 0;
}

static int
start_gathered(struct loader *self)
{
    int status = 0;

    for (uint32_t done = 0; status == 0 && done < self->count;)
        status = start_some(self, &done);
    self->count = 0;
    return status;
}

static int
gather(struct loader *self, pp_block block, uint32_t heat)
{
    const struct bufmgr *bufmgr = self->bufmgr;
    uint64_t longest = min_u64(member_setting(bufmgr->member, io_combine_limit), bufmgr->aio->list_length);
    int status = self->count >= longest || block != self->first + self->count ? start_gathered(self) : 0;

    if (self->count == 0)
        self->first = block;
    self->heats[self->count++] = heat;
    return status;
}

/* ---- Files ---- */

/*
 * A program's open will notice a change from outside by the file's ctime, which a coarse clock can give to
 * two changes in a row. So a file that has just changed is not read until that clock has moved on.
 */
static void
outwait_ctime(const struct file_entry *entry)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    uint64_t age =
        (uint64_t) now.tv_sec * NS_PER_S + (uint64_t) now.tv_nsec - word_load(&entry->outside.own_ctime_ns);

    if (word_load(&entry->only_warmed) && age < CTIME_TICK_MS * NS_PER_MS)
        clock_sleep(CTIME_TICK_MS * NS_PER_MS - age);
}

static int
find_file(struct loader *self, const struct warm_file *file)
{
    struct aio *aio = self->bufmgr->aio;
    const struct call *call = call_of(aio, aio->member->slot);
    int status = check_going_on(self);

    if (status == 0 && (status = path_check(file->path)) == 0)
        status =
            call_make(aio, &(struct request){OP_FIND_TO_WARM, NO_FILE, file->format, .path = file->path});
    if (status == -ESHUTDOWN)
        return status;
    if (first_error_note(&self->trouble, status) < 0)
        return -ERANGE;
    self->target = (struct preload_target){call->subject, call->answer};
    outwait_ctime(&aio->storage->files[call->subject]);
    return 0;
}

static int
load_file(struct loader *self, struct warm_file *file, struct band band)
{
    struct warm_run run;
    int status = 0;

    self->target.file = NO_FILE;
    self->failed_reads = self->count = 0;
    while (status == 0 && warm_file_next_run(file, &run)) {
        if (run.rank < band.lowest || run.rank > band.highest)
            continue;
        if (self->target.file == NO_FILE)
            status = find_file(self, file);
        for (uint32_t i = 0; status == 0 && i < run.count; i++)
            status = gather(self, run.first + i, warm_heat_of(run.rank));
    }
    if (status == 0)
        status = start_gathered(self);
    return status == -ERANGE ? 0 : status;
}

/* ---- Passes ---- */

static uint64_t
blocks_up_to(const struct warm_list *list, int rank)
{
    uint64_t blocks = 0;

    for (; rank >= 0; rank--)
        blocks += list->blocks[rank];
    return blocks;
}

/* All that is left, if that fits. Otherwise what half of the room holds, since misses take buffers too. */
static struct band
band_from(const struct loader *self, int highest)
{
    const uint64_t *blocks = self->list.blocks;
    uint64_t room = preload_room(self->bufmgr);
    struct band band = {highest, highest};

    if (blocks_up_to(&self->list, highest) <= room)
        return (struct band){0, highest};
    for (uint64_t taken = blocks[highest];
         band.lowest > 0 && (taken == 0 || taken + blocks[band.lowest - 1] <= room / 2);)
        taken += blocks[--band.lowest];
    return band;
}

static int
load_bands(struct loader *self)
{
    int status = 0;

    for (int highest = WARM_RANKS - 1; status == 0 && highest >= 0;) {
        struct band band = band_from(self, highest);

        for (struct warm_file file = {0}; status == 0 && warm_list_next_file(&self->list, &file);)
            status = load_file(self, &file, band);
        highest = band.lowest - 1;
    }
    (void) finish_all_but(self, 0);
    return status;
}

static int
load_and_report(struct loader *self)
{
    uint64_t began = clock_now();
    int status = load_bands(self);
    bool had_trouble = self->trouble.status < 0;

    member_log(self->bufmgr->member,
               "warm restart: read %" PRIu64 " of %" PRIu64 " listed blocks in %" PRIu64 " ms%s%s%s",
               self->loaded, blocks_up_to(&self->list, WARM_RANKS - 1), (clock_now() - began) / NS_PER_MS,
               status == -ENOBUFS ? ", until the pool was full"
               : status < 0       ? ", until it was stopped"
                                  : "",
               had_trouble ? "; the first that was left out: " : "",
               had_trouble ? self->trouble.message : "");
    return status;
}

bool
warm_load(struct bufmgr *self)
{
    struct loader loader = {.bufmgr = self};
    int status = warm_list_load(&loader.list, self->storage->dir_fd);

    if (status == 0 && loader.list.page_bytes != self->page_bytes)
        status = fail(EINVAL, WARM_LIST_NAME " is of a pool with another page_size");
    if (status == 0)
        status = load_and_report(&loader);
    else if (status != -ENOENT)
        member_log(self->member, "warm restart: starting cold, as %s", error_message());
    warm_list_free(&loader.list);
    return status != -ESHUTDOWN;
}
