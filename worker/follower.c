/* follower.c - the follower's loop: takes work, moves requests along, and polls for the next HEAD. */
#include "worker/follower.h"

#include "aio/serve.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TICK_MS = 1, /* no post reaches a worker that waits for its sockets */
    TICK_WHILE_AHEAD_US = 500,
    TIDY_MS = 100,
    PAGE_PATIENCE_MS = 10000,
    PAGE_PATIENCE_WHEN_DOWN_MS = 1000,
    LOG_PATIENCE_MS = 30000,
    JOB_PATIENCE_MS = 20000,
    HELD_BACK_PATIENCE_MS = 1000,
    QUICKEST_POLL_MS = 2,
    SLOWEST_AWAITED_POLL_MS = 100,
    SLOWEST_RETRY_MS = 1000,
    SLOWEST_STEP_RETRY_MS = 20,
    LEAST_READ_AHEAD_BYTES = 16 << 20,
    MOST_READ_AHEAD_BYTES = 128 << 20,
    LEAST_LOG_BYTES = 1 << 30
};

/* A handle that we have taken. */
struct job {
    uint32_t handle;
    int result;
    uint64_t deadline;
    uint64_t awaited_poll; /* after an object was missing: a newer base may do without it */
    uint64_t missing_in_base;
    struct job *next;
    struct fetch_read read;
    struct fetch_page pages[];
};

struct follower {
    struct bufmgr *bufmgr;
    struct remote_state *remote;
    struct store *store;
    struct trail trail;
    struct fetch fetch;
    struct step_tries tries;

    struct job *jobs, **end_of_jobs;
    struct job *ended; /* but not yet finished. There are none during a step. */
    bool has_news;     /* for the jobs */
    uint64_t tidy_at;

    bool is_resuming; /* the trail is heading for the moment that the pool already shows */
    bool has_failed;  /* to get the last HEAD, or its objects */
    bool jobs_await_poll;
    uint64_t polled_at, awaited_pause_ms;
};

/* ---- Jobs ---- */

static int
try_read(struct follower *self, struct job *job)
{
    struct aio_handle *handle = &self->bufmgr->aio->handles[job->handle];
    const struct bucket_head *head = &self->trail.shown.head;

    if (word_load(&self->bufmgr->followed_files[handle->file].is_gone))
        return -ESTALE;
    if (job->awaited_poll > self->trail.current_polls) {
        self->jobs_await_poll = true;
        return -EINPROGRESS;
    }

    int status = fetch_try(&self->fetch, &job->read);

    if (status == -ENOENT && job->awaited_poll && job->missing_in_base == head->base)
        return -EBADMSG;
    if (status == -ENOENT) {
        job->awaited_poll = self->trail.current_polls + 1 + (self->trail.stage != TRAIL_IDLE);
        job->missing_in_base = head->base;
        self->jobs_await_poll = true;
    }
    if (status != 0)
        return status == -ENOENT || status == FETCH_PENDING ? -EINPROGRESS : status;
    /* The file may have grown since the read was started. */
    handle->bytes = handle->count << self->bufmgr->page_shift;
    return (int) (job->read.count << self->bufmgr->page_shift);
}

static int
fail_in_time(const struct follower *self)
{
    if (self->trail.stage == TRAIL_READY)
        return fail(EIO, "a reader has kept the follower back for longer than the store keeps old pages");
    return fail(EIO, "the object store has not answered in time%s%s", self->has_failed ? ": " : "",
                self->has_failed ? self->remote->last_error.message : "");
}

/* Does it need a step that is ready? Then its own reader may be what holds that back. */
static bool
may_be_in_own_way(const struct follower *self, const struct job *job)
{
    return self->trail.stage == TRAIL_READY &&
           (job->awaited_poll > self->trail.current_polls || !self->trail.shown.is_there);
}

/* True if it has ended. */
static bool
try_job(struct follower *self, struct job *job)
{
    struct aio *aio = self->bufmgr->aio;
    aio_op op = aio->handles[job->handle].op;
    int result = -EINPROGRESS;

    if (op == OP_READ && self->trail.shown.is_there)
        result = try_read(self, job);
    else if (op != OP_READ && (op != OP_OPEN || self->trail.shown.is_there))
        result = follower_call(self->bufmgr, &self->trail.shown, job->handle);
    if (may_be_in_own_way(self, job))
        job->deadline = min_u64(job->deadline, clock_after_ms(HELD_BACK_PATIENCE_MS));
    if (result == -EINPROGRESS && clock_now() < job->deadline)
        return false;
    if (result == -EINPROGRESS)
        result = fail_in_time(self);
    if (result < 0 && op != OP_READ) {
        (void) snprintf(call_of(aio, aio_owner(aio, job->handle))->message, ERROR_MESSAGE_BYTES, "%s",
                        error_message());
    } else if (result < 0 && result != -ESTALE) {
        result = result == -EBADMSG ? result : -EIO; /* no other must pass for one of a pin's own */
        wal_error_store(&self->bufmgr->follow->read_failure, result);
        remote_note_error(self->remote, result);
    }
    job->result = result;
    job->next = self->ended;
    self->ended = job;
    return true;
}

/* Together, and the oldest last, so that a stream is woken once for all its reads. */
static void
finish_jobs(struct follower *self)
{
    remote_count(self->remote, self->bufmgr->member, self->store);
    for (struct job *job; (job = self->ended); free(job)) {
        self->ended = job->next;
        aio_finish(self->bufmgr->aio, job->handle, job->result);
    }
}

static void
take_job(struct follower *self, uint32_t index)
{
    struct bufmgr *bufmgr = self->bufmgr;
    const struct aio_handle *handle = &bufmgr->aio->handles[index];
    uint32_t count = handle->op == OP_READ ? handle->count : 0;
    struct job *job = malloc(sizeof *job + count * sizeof *job->pages);

    if (!job) {
        aio_finish(bufmgr->aio, index, -ENOMEM);
        return;
    }
    *job = (struct job){.handle = index, .deadline = clock_after_ms(JOB_PATIENCE_MS)};
    for (uint32_t i = 0; i < count; i++)
        job->pages[i] = (struct fetch_page){.bytes = bufmgr_page(bufmgr, aio_list(bufmgr->aio, index)[i])};
    if (count > 0) {
        job->read =
            (struct fetch_read){follower_id_of(bufmgr, handle->file), handle->block, count, job->pages};
        fetch_note(&self->fetch, &job->read);
    }
    if (try_job(self, job)) {
        self->has_news |= !self->jobs; /* so that what it has used up is freed */
        return;
    }
    *self->end_of_jobs = job;
    self->end_of_jobs = &job->next;
}

static void
try_all_jobs(struct follower *self)
{
    struct job **link = &self->jobs;

    self->has_news = self->jobs_await_poll = false;
    for (struct job *job; (job = *link);) {
        struct job *next = job->next;

        if (try_job(self, job))
            *link = next;
        else
            link = &job->next;
    }
    self->end_of_jobs = link;
    finish_jobs(self);
    if (fetch_tidy(&self->fetch))
        self->tidy_at = clock_now();
    else
        self->tidy_at = self->jobs || self->fetch.ranges.all ? clock_after_ms(TIDY_MS) : NO_DEADLINE;
}

/* ---- Moving forward ---- */

static void
note_behind(const struct follower *self, uint64_t since)
{
    if (!word_load(&self->remote->behind_since))
        word_store(&self->remote->behind_since, since);
}

/* While the store cannot be asked, anything may have been published. That counts as lag. */
static void
note_trail(struct follower *self, int status)
{
    const struct member *member = self->bufmgr->member;

    if (status < 0) {
        remote_note_error(self->remote, status);
        if (!self->has_failed)
            member_log(member, "cannot follow, and will try again: %s", error_message());
        self->has_failed = true;
        self->is_resuming &= status != -EBADMSG;
    } else if (self->trail.stage == TRAIL_IDLE) {
        if (self->has_failed)
            member_log(member, "following again");
        self->has_failed = false;
        word_store(&self->remote->behind_since, 0);
    }
    if (status < 0 || self->trail.stage != TRAIL_IDLE)
        note_behind(self, self->polled_at);
    self->has_news |= self->jobs != NULL;
}

static void
move_forward(struct follower *self)
{
    struct bufmgr *bufmgr = self->bufmgr;
    int status = 0;

    if (!self->is_resuming)
        status = step_is_worth_trying(bufmgr, &self->tries)
                     ? follower_step(bufmgr, &self->tries, &self->trail)
                     : -EAGAIN;
    if (status == -EAGAIN)
        return;
    if (status == 0) {
        if (self->trail.jumps && !self->is_resuming && word_load(&bufmgr->follow->steps) > 1)
            member_log(bufmgr->member,
                       "the bucket's log no longer reaches back to this follower; its cached pages "
                       "will be read again");
        self->polled_at = self->is_resuming ? 0 : self->polled_at;
        self->is_resuming = false;
        self->awaited_pause_ms = QUICKEST_POLL_MS;
        status = trail_advance(&self->trail);
    }
    note_trail(self, status);
}

static bool
is_awaited(const struct follower *self)
{
    return self->jobs_await_poll || word_load(&self->bufmgr->follow->awaited_until) > clock_now();
}

static uint64_t
time_to_poll(const struct follower *self)
{
    uint64_t pause_ms = member_setting(self->bufmgr->member, remote_interval);

    if (self->has_failed)
        pause_ms = min_u64(pause_ms, SLOWEST_RETRY_MS);
    if (is_awaited(self))
        pause_ms = min_u64(pause_ms, self->awaited_pause_ms);
    return self->polled_at ? self->polled_at + pause_ms * NS_PER_MS : 0;
}

static void
look_for_more(struct follower *self)
{
    const struct follow_state *state = self->bufmgr->follow;
    struct bucket_head head;

    self->polled_at = clock_now();
    self->awaited_pause_ms =
        is_awaited(self) ? min_u64(2 * self->awaited_pause_ms, SLOWEST_AWAITED_POLL_MS) : QUICKEST_POLL_MS;
    if (!self->is_resuming) {
        trail_poll(&self->trail);
        return;
    }
    memcpy(&head, state->moments[word_load(&state->steps) & 1].source, sizeof head);
    note_trail(self, trail_head_for(&self->trail, &head));
}

/* ---- The loop ---- */

static void
take_answer(struct follower *self, struct store_request *request)
{
    self->fetch.ranges.bucket.patience_ms =
        request->status == -EIO ? PAGE_PATIENCE_WHEN_DOWN_MS : PAGE_PATIENCE_MS;
    if (request->context == &self->trail) {
        note_trail(self, trail_take(&self->trail, request));
    } else {
        fetch_take(&self->fetch, request);
        self->has_news = true;
    }
}

/* Nobody tells us when a reader lets go, but one that has held on for long is likely to hold on. */
static uint64_t
time_to_try_step(const struct follower *self)
{
    uint64_t now = clock_now();
    uint64_t since = word_load(&self->bufmgr->follow->obstacle_since);

    return now +
           min_u64(TICK_MS * NS_PER_MS + (since ? (now - since) / 8 : 0), SLOWEST_STEP_RETRY_MS * NS_PER_MS);
}

static void
await_work(struct follower *self, uint64_t deadline)
{
    struct waiter waiter = wait_begin(self->bufmgr->member, wait_key_of(WAIT_WORK, 0), deadline);

    wait_step(&waiter, NULL, 0);
    waiter.look_again_at = self->trail.stage == TRAIL_IDLE ? time_to_poll(self) : time_to_try_step(self);
    if (!aio_has_work(self->bufmgr->aio))
        wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
}

/* We can wait for the sockets or for the queue. While we are only reading ahead, it is the queue that counts.
 */
static void
await_answer_or_work(struct follower *self)
{
    bool is_ahead = !self->jobs && self->fetch.ranges.under_way > 0;
    struct store_request *request = store_next(self->store, is_ahead ? 0 : clock_after_ms(TICK_MS));

    if (request)
        take_answer(self, request);
    else if (is_ahead)
        await_work(self, clock_now() + TICK_WHILE_AHEAD_US * NS_PER_US);
}

static void
turn(struct follower *self)
{
    for (uint32_t index; aio_take(self->bufmgr->aio, QUEUE_STORE, &index);)
        take_job(self, index);
    finish_jobs(self);
    if (self->trail.stage == TRAIL_IDLE && clock_now() >= time_to_poll(self))
        look_for_more(self);
    if (self->trail.stage == TRAIL_READY)
        move_forward(self);
    if (self->has_news || clock_now() >= self->tidy_at)
        try_all_jobs(self);
    self->tidy_at = min_u64(self->tidy_at, self->jobs ? clock_after_ms(TIDY_MS) : NO_DEADLINE);
    if (self->store->under_way == 0)
        await_work(self, self->tidy_at);
    else
        await_answer_or_work(self);
    if (self->trail.stage == TRAIL_POLLING && self->store->totals.failures > 0)
        note_behind(self, self->polled_at);
    remote_count(self->remote, self->bufmgr->member, self->store);
}

static uint64_t
pool_bytes(const struct bufmgr *bufmgr)
{
    return (uint64_t) bufmgr_size(bufmgr) << bufmgr->page_shift;
}

static int
prepare(struct follower *self)
{
    struct bufmgr *bufmgr = self->bufmgr;
    const struct settings *settings = &bufmgr->member->settings;
    int status = remote_open_store(settings, &self->store);

    if (status < 0)
        return status;
    /* Ranges come and go all the time. To fault their memory in again costs as much as to receive them. */
    mallopt(M_MMAP_THRESHOLD, 2 * BUCKET_LARGEST_SEGMENT);
    mallopt(M_TRIM_THRESHOLD, MOST_READ_AHEAD_BYTES);
    trail_init(&self->trail, &(struct bucket){.store = self->store, .patience_ms = LOG_PATIENCE_MS},
               settings->page_size, max_u64(pool_bytes(bufmgr), LEAST_LOG_BYTES));
    status = fetch_init(&self->fetch, &(struct bucket){.store = self->store, .patience_ms = PAGE_PATIENCE_MS},
                        &self->trail.shown,
                        min_u64(max_u64(pool_bytes(bufmgr), LEAST_READ_AHEAD_BYTES), MOST_READ_AHEAD_BYTES));
    if (page_cache_open(&self->fetch.ranges.disk, bufmgr->storage->dir_fd, settings->page_size,
                        settings->remote_cache_size) < 0)
        member_log(bufmgr->member, "going without a cache on disk: %s", error_message());
    return status;
}

/* Without a store there is nothing to wait for. The credentials may yet come back, for a successor. */
static int
refuse_all(struct follower *self, int status)
{
    struct aio *aio = self->bufmgr->aio;

    remote_note_error(self->remote, status);
    note_behind(self, clock_now());
    wal_error_store(&self->bufmgr->follow->read_failure, status);
    for (uint32_t index; aio_take(aio, QUEUE_STORE, &index);) {
        if (aio->handles[index].op != OP_READ)
            (void) snprintf(call_of(aio, aio_owner(aio, index))->message, ERROR_MESSAGE_BYTES, "%s",
                            error_message());
        aio_finish(aio, index, -EIO);
    }
    return status;
}

/* Its memory and its connections go with the process. */
int
follower_run(struct bufmgr *bufmgr, struct remote_state *remote)
{
    static struct follower self;
    struct aio *aio = bufmgr->aio;

    self = (struct follower){.bufmgr = bufmgr,
                             .remote = remote,
                             .end_of_jobs = &self.jobs,
                             .tidy_at = NO_DEADLINE,
                             .is_resuming = word_load(&bufmgr->follow->steps) > 0,
                             .awaited_pause_ms = QUICKEST_POLL_MS};
    aio_wait(aio, aio_current(aio, bufmgr->member->slot * aio->slot_handles),
             NO_DEADLINE); /* a predecessor's step */
    step_withdraw(bufmgr, &self.tries);

    int status = prepare(&self);

    if (status < 0)
        return refuse_all(&self, status);
    while (member_check_cancel(bufmgr->member) == 0) {
        self.trail.most_bytes = max_u64(pool_bytes(bufmgr), LEAST_LOG_BYTES);
        turn(&self);
    }
    return 0;
}
