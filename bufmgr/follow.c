/* follow.c - a backend's side of a follower's steps. */
#include "bufmgr/follow.h"

#include "bufmgr/read.h"
#include "shmem/bell.h"

#include <inttypes.h>

enum {
    LEAST_PATIENCE_MS = 10,
    FIRST_PATIENCE_MS = 100,
    AWAITED_MS = 500 /* longer than any one sleep */
};

void
follow_layout(struct bufmgr *self, struct layout *layout)
{
    if (!self->member->settings.follow)
        return;
    self->follow = layout_region(layout, 1, sizeof *self->follow);
    self->follow_slots = layout_region(layout, self->member->max_backends, sizeof *self->follow_slots);
    self->followed_files =
        layout_region(layout, self->member->settings.max_files, sizeof *self->followed_files);
    self->step_patience_ns = FIRST_PATIENCE_MS * NS_PER_MS;
}

static void
wake_follower(const struct bufmgr *self)
{
    wake_slot_again(self->member, member_follower_slot(self->member), wait_key_of(WAIT_WORK, 0));
}

/* ---- Transactions ---- */

/*
 * Transactions that always overlap would keep a step out for ever. So a new one lets it go first, but only
 * while all that are in its way are about as short as this backend's own. Nobody waits for a slower reader,
 * or for one that is stopped.
 */
static void
give_way(const struct bufmgr *self)
{
    struct waiter waiter = wait_begin(self->member, follow_step_key(), clock_now() + self->step_patience_ns);
    AO_t steps = word_load(&self->follow->steps);
    AO_t since;

    waiter.spins_left = 0;
    while ((since = word_load(&self->follow->obstacle_since)) && word_load(&self->follow->steps) == steps &&
           clock_now() < (waiter.look_again_at = since + self->step_patience_ns) &&
           !wait_is_interrupted(self->member) && wait_step(&waiter, NULL, 0) == 0)
        wake_follower(self);
    wait_end(&waiter);
}

/* We show the transaction and then look for a step's claim. A step does it the other way round. */
int
follow_hold_still(struct bufmgr *self)
{
    AO_t *began_ns = &self->follow_slots[self->member->slot].began_ns;
    int status = 0;

    if (word_load(&self->follow->obstacle_since))
        give_way(self);
    while (status == 0) {
        word_publish(began_ns, clock_now());

        aio_ref step = claim_word_holder(self->aio, &self->follow->claim, ANY_CLAIM);

        if (!step)
            break;
        word_store(began_ns, 0);
        status = aio_wait(self->aio, step, NO_DEADLINE);
    }
    return status;
}

/* If a step was waiting for this one, its wait is young again, so that the next to begin gives way. */
void
follow_let_go(struct bufmgr *self, uint32_t slot)
{
    AO_t *began_ns = &self->follow_slots[slot].began_ns;

    if (slot == self->member->slot)
        self->step_patience_ns =
            max_u64(2 * (clock_now() - AO_load(began_ns)), LEAST_PATIENCE_MS * NS_PER_MS);

    AO_t began = AO_load(began_ns);

    word_store(began_ns, 0);
    if (began && word_load(&self->follow->obstacle_since) == began)
        word_swap_if(&self->follow->obstacle_since, began, clock_now());
}

/* ---- Locks ---- */

/*
 * A step claims the file and then looks for locks, and we have locked the page and now look for a claim. The
 * claim comes first: a step that is over by now may have left the page to be read again.
 */
bool
follow_allows_lock(const struct bufmgr *self, buffer_id buffer)
{
    return bufmgr_is_end(self, buffer) ||
           (!call_holding(self->aio, bufmgr_file_of(self, buffer), HOLD_PINS) &&
            (word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_VALID));
}

int
follow_await_page(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    struct pp_file *file = self->files;

    while (file->id != bufmgr_file_of(self, buffer))
        file = file->next;

    int status = call_await_holder(self->aio, file->id, HOLD_PINS);

    return status < 0 ? status : read_wait(file, buffer, flags);
}

int
follow_check_file(const struct pp_file *file)
{
    if (!word_load(&file->bufmgr->followed_files[file->id].is_gone))
        return 0;
    return fail(ESTALE, "%s: the writer has removed or replaced it, or no longer logs it; open it again",
                open_file_name(file));
}

int
follow_explain_read(const struct pp_file *file, pp_block block, int result)
{
    if (result == -ESTALE)
        return follow_check_file(file);
    return fail(-result, "%s, block %" PRIu64 ": %.*s", open_file_name(file), block, ERROR_MESSAGE_BYTES - 1,
                file->bufmgr->follow->read_failure.message);
}

/* ---- Marks ---- */

/* 0, -EAGAIN or -ENOTRECOVERABLE, with no message. A moment is written over only after the next step. */
static int
judge_mark(const struct follow_state *state, uint64_t mark, uint64_t *shown)
{
    AO_t steps;
    int status;

    do {
        const struct moment *moment = &state->moments[(steps = word_load(&state->steps)) & 1];

        *shown = moment->mark;
        status = mark <= *shown ? 0 : -EAGAIN;
        for (uint64_t i = min_u64(moment->gap_count, WAL_MOST_GAPS); i-- > 0 && mark <= moment->gaps[i].last;)
            if (mark >= moment->gaps[i].first)
                status = -ENOTRECOVERABLE;
        barrier_read();
    } while (word_load(&state->steps) != steps);
    return status;
}

uint64_t
follow_mark(const struct bufmgr *self)
{
    uint64_t shown;

    judge_mark(self->follow, 0, &shown);
    return shown;
}

static bool
is_own_obstacle(const struct bufmgr *self)
{
    buffer_id buffer = (buffer_id) word_load(&self->follow->obstacle) - 1;

    if (buffer == NO_BUFFER)
        return false;
    return lwlock_owner(&bufmgr_descriptor(self, buffer)->lock) == self->member->slot + 1 ||
           holder_has(self->holder, buffer,
                      word_load(&self->follow->is_obstacle_pin) ? HOLDS_PIN : HOLDS_SHARE);
}

/* The last step has been made, but a stream could still find a file's old size. */
static bool
is_being_carried_out(const struct bufmgr *self)
{
    return claim_word_holder(self->aio, &self->follow->claim, ANY_CLAIM) &&
           word_load(&self->follow->steps) == word_load(&self->follow->steps_after_this);
}

/* -EAGAIN has no message, and means that the follower has been asked to hurry. */
static int
check_mark(const struct bufmgr *self, uint64_t mark, bool would_wait)
{
    uint64_t shown;
    int status = judge_mark(self->follow, mark, &shown);

    if (status == -ENOTRECOVERABLE)
        return fail(ENOTRECOVERABLE, "a crash or a takeover lost commits that mark %" PRIu64 " covers", mark);
    if (status == 0 && !is_being_carried_out(self))
        return 0;
    if (status != 0 && would_wait && (self->transaction.open || is_own_obstacle(self)))
        return fail(EDEADLK, "the follower cannot reach mark %" PRIu64 " while this backend %s", mark,
                    self->transaction.open ? "is in a transaction" : "holds a page that has to change");

    uint64_t now = clock_now();
    bool was_awaited = word_load(&self->follow->awaited_until) > now;

    word_raise(&self->follow->awaited_until, now + AWAITED_MS * NS_PER_MS);
    if (!was_awaited)
        wake_follower(self);
    return -EAGAIN;
}

static int
sleep_for_mark(struct bufmgr *self, uint64_t mark)
{
    uint32_t timeout_ms = member_own_setting(self->member, lock_timeout);
    struct waiter waiter =
        wait_begin(self->member, follow_step_key(), timeout_ms ? clock_after_ms(timeout_ms) : NO_DEADLINE);
    int status;

    waiter.spins_left = 0;
    while ((status = check_mark(self, mark, true)) == -EAGAIN && (status = wait_step(&waiter, NULL, 0)) == 0)
        continue;
    wait_end(&waiter);
    if (status != -ETIMEDOUT)
        return status;
    return fail(ETIMEDOUT,
                "the follower has not reached mark %" PRIu64 " within lock_timeout; it is at %" PRIu64, mark,
                follow_mark(self));
}

int
follow_await(struct bufmgr *self, uint64_t mark, unsigned flags)
{
    if (!(flags & PP_NOWAIT) && !self->member->listens)
        return sleep_for_mark(self, mark);
    if (!(flags & PP_NOWAIT))
        bell_listen(self->member, follow_step_key());

    int status = check_mark(self, mark, false);

    if (status != -EAGAIN)
        return status;
    return flags & PP_NOWAIT ? fail(EAGAIN, "the follower has not reached that mark, and PP_NOWAIT was given")
                             : -EINPROGRESS;
}
