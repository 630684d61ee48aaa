/* warmer.c - the warmer's loop, and how checkpoints reach it. */
#include "worker/warmer.h"

#include "storage/descriptors.h"

enum {
    MOST_ATTEMPTS = 3,
    REST_FOR_EACH_NOTE = 10, /* times its length, lest a stream of checkpoints keep a processor busy */
    NOTE_PATIENCE_MS = 1000
};

bool
warmer_is_wanted(const struct member *member)
{
    return member_setting(member, warm_restart) && !member->settings.private_pool && !member->settings.follow;
}

void
warmer_request_note(struct bufmgr *self)
{
    if (!warmer_is_wanted(self->member))
        return;
    word_add(&self->warmth->requested, 1);
    wake_slot(self->member, member_warmer_slot(self->member), wait_key_of(WAIT_TIMER, 0));
}

/* At a stop there is no need: the launcher waits for the warmer to exit. */
void
warmer_await_note(struct bufmgr *self)
{
    const struct member *member = self->member;
    struct warm_state *warmth = self->warmth;
    AO_t request = word_load(&warmth->requested);

    if (!warmer_is_wanted(member) || word_load(&warmth->loading))
        return;
    word_publish(&warmth->awaited, request);
    wake_slot(member, member_warmer_slot(member), wait_key_of(WAIT_TIMER, 0));

    struct waiter waiter = wait_begin(member, wait_key_of(WAIT_TIMER, 0), clock_after_ms(NOTE_PATIENCE_MS));

    while (word_load(&warmth->noted) < request && member_pool_open(member) &&
           wait_step(&waiter, NULL, 0) == 0)
        continue;
    wait_end(&waiter);
}

/* A list that keeps getting us killed, for its size perhaps, is given up. */
static void
load(struct bufmgr *self)
{
    if (word_add(&self->warmth->attempts, 1) >= MOST_ATTEMPTS)
        member_log(self->member, "warm restart: given up, as the warmer has died %d times", MOST_ATTEMPTS);
    else if (!warm_load(self))
        return;
    word_publish(&self->warmth->loading, false);
}

struct noter {
    uint64_t activity; /* at the last note that succeeded */
    uint64_t rests_until;
    int status;
};

static uint64_t
activity(const struct member *member)
{
    return 1 + member_total(member, COUNT_HITS) + member_total(member, COUNT_MISSES) +
           member_total(member, COUNT_COMMITS);
}

static bool
is_asked(const struct warm_state *warmth)
{
    return word_load(&warmth->noted) < word_load(&warmth->requested);
}

static bool
is_urgent(const struct bufmgr *self)
{
    return !member_pool_open(self->member) ||
           word_load(&self->warmth->noted) < word_load(&self->warmth->awaited);
}

/* An idle pool does not pay for a pass over its buffers at every timed checkpoint. */
static void
serve_request(struct bufmgr *self, struct noter *noter)
{
    const struct member *member = self->member;
    AO_t request = word_load(&self->warmth->requested);
    uint64_t now_active = activity(member);

    if (now_active != noter->activity || is_urgent(self)) {
        uint64_t began = clock_now();
        int status = warm_note(self);

        if (status < 0 && status != noter->status)
            member_log(member, "warm restart: %s", error_message());
        *noter = (struct noter){status < 0 ? 0 : now_active,
                                began + (clock_now() - began) * REST_FOR_EACH_NOTE, status};
    }
    word_publish(&self->warmth->noted, request);
    wake_slot(member, member_checkpointer_slot(member), wait_key_of(WAIT_TIMER, 0));
}

/* True once a note is due. False if we are to exit, with none asked for. */
static bool
await_request(struct bufmgr *self, const struct noter *noter)
{
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_TIMER, 0), NO_DEADLINE);

    while (warmer_is_wanted(self->member) && member_check_cancel(self->member) == 0) {
        bool asked = is_asked(self->warmth);

        if (asked && (is_urgent(self) || clock_now() >= noter->rests_until))
            break;
        descriptors_close_stale(self->storage);
        waiter.look_again_at = asked ? noter->rests_until : NO_DEADLINE;
        (void) wait_step(&waiter, NULL, 0);
    }
    wait_end(&waiter);
    return warmer_is_wanted(self->member) && is_asked(self->warmth);
}

void
warmer_run(struct bufmgr *self)
{
    struct noter noter = {0};

    if (word_load(&self->warmth->loading))
        load(self);
    while (await_request(self, &noter)) {
        if (word_load(&self->warmth->loading))
            word_store(&self->warmth->noted, word_load(&self->warmth->requested));
        else
            serve_request(self, &noter);
    }
}
