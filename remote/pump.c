/* pump.c - reads the log, decides when to publish, and tells the pool how far that has come. */
#include "remote/publishing.h"

#include "wal/await.h"
#include "wal/room.h"

enum {
    MOST_LOG_UNDER_WAY = 4 * BUCKET_LARGEST_LOG,
    READ_EVERY_MS = 10, /* so that a busy log is read in large pieces */
    SHORT_WAIT_MS = 2,
    LONGEST_IDLE_MS = 100,
    COMPLAIN_EVERY_S = 60,
    STOP_PATIENCE_S = 10
};

static uint64_t
interval_ns(const struct publisher *self)
{
    return member_setting(self->member, remote_interval) * NS_PER_MS;
}

/* ---- Failures ---- */

void
pump_note_failure(struct publisher *self, int status)
{
    uint64_t now = clock_now();

    remote_note_error(self->state, status);
    if (!self->failing_since)
        self->failing_since = now;
    if (!self->complained_at || now > self->complained_at + COMPLAIN_EVERY_S * NS_PER_S) {
        member_log(self->member, "publishing is held up, and will be tried again: %s", error_message());
        self->complained_at = now;
    }
}

static int
check_may_go_on(struct publisher *self)
{
    struct store *store = self->bucket.store;
    uint64_t finishing_since = word_load(&self->state->finishing_since);

    if (store && store->totals.failures > 0)
        pump_note_failure(self, fail(EIO, "%s", store->totals.last_failure));
    else if (self->outbox.successes > 0 || (self->is_flowing && store && store->under_way == 0))
        self->failing_since = 0; /* a request that still matters stays under way, or ends the session */
    self->outbox.successes = 0;
    if (store)
        remote_count(self->state, self->member, store);
    if (finishing_since && self->failing_since &&
        clock_now() > max_u64(finishing_since, self->failing_since) + STOP_PATIENCE_S * NS_PER_S)
        return fail(ESHUTDOWN, "%s", self->state->last_error.message);
    return member_check_cancel(self->member);
}

/* ---- The log ---- */

static int
read_log(struct publisher *self)
{
    uint64_t durable = word_load(&self->wal->state->durable);
    struct wal_frame frame;
    int status = 0;

    self->read_at = clock_now();
    while (status == 0 && self->has_tail && self->epoch < durable &&
           self->outbox.log_bytes < MOST_LOG_UNDER_WAY && (status = wal_tail_next(&self->tail, &frame)) > 0)
        status = translate_frame(self, &frame);
    /* Neither is what the same error means when it comes from the bucket, or from the launcher. */
    return status == -EBADMSG || status == -ESHUTDOWN ? -EIO : status;
}

/* ---- Publishing ---- */

static bool
is_level(const struct publisher *self)
{
    return self->is_flowing && !self->owes_moment && !outbox_has_news(&self->outbox);
}

static bool
is_behind(const struct publisher *self)
{
    return !is_level(self) || wal_mark(self->wal) > self->bucket.head.mark;
}

static void
announce(struct publisher *self)
{
    if (word_load(&self->state->published) > self->bucket.head.mark)
        return;
    word_publish(&self->state->published, self->bucket.head.mark + 1);
    wake_all(self->member, wait_key_of(WAIT_PUBLISHED, 0));
}

/* A goal stays as it is until it is reached. One that rose with every request might never be. */
static void
choose_goal(struct publisher *self)
{
    struct remote_state *state = self->state;
    uint64_t now = clock_now();

    if (!is_behind(self))
        word_store(&state->behind_since, 0);
    else if (!word_load(&state->behind_since))
        word_store(&state->behind_since, now);
    if (self->goal || !self->is_flowing || self->outbox.stage != OUTBOX_IDLE || !is_behind(self))
        return;
    if (word_load(&state->requested) > word_load(&state->published))
        self->goal = word_load(&state->requested);
    else if (now >=
             word_load(&state->behind_since) + interval_ns(self) * 3 / 4) /* the rest is for the store */
        self->goal = wal_mark(self->wal) + 1;
    if (self->goal && member_pool_open(self->member))
        (void) wal_request(self->wal, self->goal - 1);
}

static int
publish_if_due(struct publisher *self)
{
    struct outbox *outbox = &self->outbox;
    /* Short of the goal too, if the next moment may be long in coming. */
    bool is_stuck =
        self->awaited_images > 0 || outbox->log_bytes >= MOST_LOG_UNDER_WAY ||
        word_load(&self->wal->state->has_failed) ||
        (word_load(&self->wal->state->closed) && self->epoch == word_load(&self->wal->state->durable));

    if (!self->goal || outbox->stage != OUTBOX_IDLE || (self->manifest.mark + 1 < self->goal && !is_stuck))
        return 0;
    self->goal = 0;
    self->taken_at = is_stuck ? word_load(&self->state->behind_since) : clock_now();
    return outbox_has_news(outbox) ? outbox_publish(outbox) : 0;
}

static int
work(struct publisher *self, uint64_t deadline)
{
    bool was_publishing = self->outbox.stage != OUTBOX_IDLE;
    int status = outbox_work(&self->outbox, deadline);

    if (status == 0 && was_publishing && self->outbox.stage == OUTBOX_IDLE) {
        word_store(&self->state->behind_since, is_behind(self) ? self->taken_at : 0);
        self->head_seen_at = clock_now();
        announce(self);
    }
    return status;
}

static int
pump_once(struct publisher *self)
{
    int status = check_may_go_on(self);

    if (status == 0 && self->is_flowing)
        status = work(self, 0);
    choose_goal(self);
    if (status < 0 || !self->is_flowing)
        return status;
    if (is_level(self))
        announce(self);
    if (self->goal || clock_now() >= self->read_at + READ_EVERY_MS * NS_PER_MS)
        status = read_log(self);
    return status < 0 ? status : publish_if_due(self);
}

int
pump(struct publisher *self)
{
    if (self->pump_status == 0)
        self->pump_status = pump_once(self);
    return self->pump_status;
}

/* ---- Waiting ---- */

static bool
is_called_for(const struct publisher *self)
{
    const struct remote_state *state = self->state;

    if (!self->is_flowing || self->awaited_images > 0 || word_load(&self->wal->state->has_failed))
        return false;
    return self->goal ? word_load(&self->wal->state->durable) > self->epoch
                      : word_load(&state->requested) > word_load(&state->published);
}

/* Nobody can wake us from a wait for the store, so that is always short. */
static int
rest(struct publisher *self, uint64_t ns)
{
    if (self->is_flowing && self->bucket.store->under_way > 0)
        return work(self, clock_after_ms(self->failing_since ? READ_EVERY_MS : SHORT_WAIT_MS));

    wait_key key =
        self->goal ? wait_key_of(WAIT_LOG, (uint32_t) (self->epoch + 1)) : wait_key_of(WAIT_COMMITS, 0);
    struct waiter waiter = wait_begin(self->member, key, clock_now() + ns);

    waiter.spins_left = 0;
    wait_step(&waiter, NULL, 0);
    if (!is_called_for(self))
        wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
    return 0;
}

int
pump_awhile(struct publisher *self)
{
    int status = rest(self, SHORT_WAIT_MS * NS_PER_MS);

    return status < 0 ? status : pump(self);
}

int
pump_idly(struct publisher *self)
{
    uint64_t ms = self->is_flowing && is_behind(self) ? READ_EVERY_MS : LONGEST_IDLE_MS;
    int status = rest(self, min_u64(ms * NS_PER_MS, self->is_flowing ? interval_ns(self) / 8 : UINT64_MAX));

    return status < 0 ? status : pump(self);
}

int
pump_until_settled(struct publisher *self)
{
    uint64_t epoch = word_load(&self->wal->state->durable);
    int status;

    while ((status = read_log(self)) == 0 && (self->epoch < epoch || !roll_is_settled(self->roll, epoch)))
        if ((status = wal_check(self->wal)) < 0 || (status = pump_awhile(self)) < 0)
            break;
    return status;
}

int
pump_until_written(struct publisher *self, uint64_t epoch)
{
    const struct wal_state *state = self->wal->state;
    int status = 0;

    while (status == 0 && word_load(&state->first_epoch) <= epoch && !word_load(&state->closed) &&
           (status = wal_check(self->wal)) == 0) {
        room_ask_for_checkpoint(self->wal, WAL_HURRIED_CHECKPOINT);
        status = pump_awhile(self);
    }
    return status;
}

int
pump_until_published(struct publisher *self)
{
    const struct bucket_head *head = &self->bucket.head;
    int status = outbox_seal(&self->outbox);

    for (uint64_t log = self->outbox.next.last_log;
         status == 0 && (head->last_log < log || head->base != self->outbox.next.base);) {
        if (!self->goal)
            self->goal = 1;
        if ((status = pump(self)) == 0 && self->outbox.stage != OUTBOX_IDLE)
            status = rest(self, 0);
    }
    return status;
}
