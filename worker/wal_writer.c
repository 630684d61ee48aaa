/* wal_writer.c - the WAL writer's loop. */
#include "worker/wal_writer.h"

#include "shmem/gathering.h"
#include "wal/frame.h"
#include "wal/room.h"

#include <sched.h>

enum {
    SHORTEST_TICK_US = 1000,
    DOZE_AFTER_MS = 10000,
    LONGEST_POLLED_SYNC_US = 300,
    DISK_FULL_PAUSE_MS = 100,
    RING_SHARE_TO_SEAL = 4
};

struct schedule {
    uint64_t empty_at;  /* no commit that is not sealed was made before this */
    uint64_t active_at; /* of the last frame */
    uint64_t tick_ns;
    uint64_t backlog; /* at the last tick */
    struct gathering gathering;
    bool disk_is_full;
};

/* The other half is for the sync. */
static uint64_t
longest_delay(const struct wal *self)
{
    return member_setting(self->member, wal_delay) * NS_PER_MS / 2;
}

static bool
has_commits(const struct wal_state *state)
{
    return word_load(&state->latest) == word_load(&state->epoch);
}

static bool
is_awaited(const struct wal_state *state)
{
    return word_load(&state->requested) > word_load(&state->durable);
}

/* No ring has more than this of the open epoch. */
static uint64_t
backlog_of(const struct wal_state *state)
{
    return word_load(&state->reserved) - word_load(&state->reserved_at_seal);
}

/* Many backends that each log a little can wait for one large frame. No frame is being written. */
static bool
any_ring_is_filling(const struct wal *self)
{
    uint32_t enough = self->ring_bytes / RING_SHARE_TO_SEAL;
    AO_t parity = word_load(&self->state->durable) & 1;

    if (backlog_of(self->state) < enough)
        return false;
    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (commit_head(word_load(&self->slots[slot].commits)) -
                (uint32_t) word_load(&self->slots[slot].tails[parity]) >=
            enough)
            return true;
    return false;
}

static bool
is_due(const struct wal *self, const struct schedule *schedule, uint64_t now)
{
    const struct wal_state *state = self->state;

    if (word_load(&state->has_failed))
        return false;
    /* Sealing gives back what was reserved and not used. */
    if (frame_is_unfinished(state) || is_awaited(state) || (backlog_of(state) > 0 && room_is_wanted(self)))
        return true;
    return has_commits(state) &&
           (now >= schedule->empty_at + longest_delay(self) || any_ring_is_filling(self));
}

/* Nothing is lost while the rings hold the frame. But a stop must not wait for space that may never come. */
static void
sit_out_full_disk(struct wal *self, struct schedule *schedule)
{
    if (!member_pool_open(self->member))
        wal_fail(self, -ENOSPC);
    else if (!schedule->disk_is_full)
        member_log(self->member, "logged commits are waiting for space: %s", error_message());
    clock_sleep(DISK_FULL_PAUSE_MS * NS_PER_MS);
}

/*
 * Waking a processor takes a good part of a quick disk's sync. So we stay awake for those whom we have just
 * released, and advise a lone committer to stay awake for us.
 */
static void
await_committers(struct wal *self, struct schedule *schedule, const struct frame_report *report)
{
    struct wal_state *state = self->state;
    uint64_t sync_ns = schedule->gathering.sync_ns;
    bool has_company = word_load(&self->member->roster->processors) > 1;
    bool should_poll = has_company && report->commits == 1 && sync_ns < LONGEST_POLLED_SYNC_US * NS_PER_US;
    uint64_t until = clock_now() + COMEBACK_US * NS_PER_US;

    word_store(&state->poll_ns, should_poll ? 2 * sync_ns : 0);
    gathering_await(&schedule->gathering, self->member,
                    wait_key_of(WAIT_LOG, (uint32_t) word_load(&state->epoch)));
    while (has_company && !is_awaited(state) && clock_now() < until)
        sched_yield();
}

static void
write_frame(struct wal *self, struct schedule *schedule, uint64_t now)
{
    bool was_awaited = is_awaited(self->state);

    if (now < schedule->empty_at + longest_delay(self))
        schedule->tick_ns = SHORTEST_TICK_US * NS_PER_US;
    if (!frame_is_unfinished(self->state))
        schedule->empty_at = now;
    schedule->active_at = now;
    schedule->backlog = 0;

    struct frame_report report;
    int status = frame_write_next(self, &report);

    if (status == -ENOSPC)
        sit_out_full_disk(self, schedule);
    schedule->disk_is_full = status == -ENOSPC;
    room_look_ahead(self);
    if (status < 0 || !was_awaited)
        return;
    gathering_note_sync(&schedule->gathering, report.synced_at - now, report.waiters);
    await_committers(self, schedule, &report);
}

static uint64_t
next_look(const struct wal *self, struct schedule *schedule, uint64_t now)
{
    uint64_t backlog = backlog_of(self->state);

    if (backlog - schedule->backlog < self->ring_bytes / RING_SHARE_TO_SEAL / 8)
        schedule->tick_ns = min_u64(2 * schedule->tick_ns, longest_delay(self));
    schedule->backlog = backlog;
    if (!has_commits(self->state))
        schedule->empty_at = now;
    return min_u64(now + schedule->tick_ns, schedule->empty_at + longest_delay(self));
}

static bool
may_doze(const struct wal_state *state, const struct schedule *schedule, uint64_t now)
{
    return word_load(&state->has_failed) ||
           (!has_commits(state) && now > schedule->active_at + DOZE_AFTER_MS * NS_PER_MS);
}

/* We raise our flag and then look for commits. A commit shows its epoch, and then looks at the flag. */
static void
rest(struct wal *self, struct schedule *schedule, uint64_t now)
{
    struct wal_state *state = self->state;
    bool dozes = may_doze(state, schedule, now);
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_COMMITS, 0),
                                      dozes ? NO_DEADLINE : next_look(self, schedule, now));

    if (dozes)
        word_store(&state->writer_dozes, true);
    wait_step(&waiter, NULL, 0);
    room_look_ahead(self);
    if (!is_due(self, schedule, now) && (!dozes || may_doze(state, schedule, now)))
        wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
    if (dozes)
        word_store(&state->writer_dozes, false);
}

void
wal_writer_run(struct wal *self)
{
    struct schedule schedule = {.active_at = clock_now(), .tick_ns = SHORTEST_TICK_US * NS_PER_US};

    word_store(&self->state->writer_dozes, false);
    while (member_check_cancel(self->member) == 0) {
        uint64_t now = clock_now();

        if (is_due(self, &schedule, now))
            write_frame(self, &schedule, now);
        else
            rest(self, &schedule, now);
    }
}
