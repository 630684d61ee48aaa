/* stopping.c - the stages by which a pool stops. */
#include "proc/stopping.h"

#include "remote/publisher.h"

static void
dismiss_workers(struct launcher *self)
{
    self->stage = STAGE_DISMISSING;
    children_dismiss(&self->children);
}

void
stopping_begin(struct launcher *self, bool immediate)
{
    struct pool *pool = &self->pool;

    if (self->stage == STAGE_OPEN) {
        lifeline_drop(&pool->member.roster->gate);
        pool_finish_closing(pool);
    }
    if (immediate && self->stage != STAGE_DISMISSING) {
        member_log(&pool->member, "stopping at once; dirty pages are dropped");
        self->dropped_pages = true;
        dismiss_workers(self);
    } else if (self->stage == STAGE_OPEN || self->stage == STAGE_KEEPING_PAGES) {
        member_log(&pool->member, "stopping");
        self->stage = STAGE_WRITING_OUT;
        self->last_checkpoint = checkpoint_request(&pool->member, pool->board);
    }
}

void
stopping_answer(struct launcher *self, int status)
{
    struct first_error outcome = {0};

    first_error_note(&outcome, status);
    for (struct peer *peer = self->peers.list; peer < self->peers.list + self->peers.count; peer++) {
        if (peer->awaits_stop && peer->wants_pages_saved && self->dropped_pages)
            peer_reply(peer,
                       fail(ECANCELED, "an immediate stop overtook this one, and dropped the dirty pages"),
                       NULL, 0);
        else if (peer->awaits_stop)
            peer_reply(peer, first_error_raise(&outcome), NULL, 0);
    }
}

/* Then nobody is left to ask for a stop, or to ask again. pp_run's backends need no directory to be reached.
 */
static bool
is_abandoned(const struct launcher *self)
{
    return self->launch->backends > 0 ? self->children.running_backends == 0 : self->directory.is_removed;
}

static void
finish_writing_out(struct launcher *self)
{
    int status = checkpoint_outcome(self->pool.board);

    /* Whoever asked can free some space, and ask again. */
    if (status < 0 && self->pool.board->pages_left && !is_abandoned(self)) {
        error_format("%s; the pool is closed and keeps its pages: remove the cause, and stop it again",
                     error_message());
        member_log(&self->pool.member, "%s", error_message());
        stopping_answer(self, status);
        self->stage = STAGE_KEEPING_PAGES;
        return;
    }
    first_error_note(&self->outcome, status);
    self->stage = STAGE_PUBLISHING;
}

uint64_t
stopping_advance(struct launcher *self)
{
    struct pool *pool = &self->pool;

    if (is_abandoned(self) || (self->stage == STAGE_OPEN && word_load(&pool->member.roster->is_fenced)))
        stopping_begin(self, false);
    if (self->stage == STAGE_WRITING_OUT && word_load(&pool->board->done) >= self->last_checkpoint) {
        /* Until it has ended, a truncate or the like needs its worker replaced if that dies. */
        if (call_any_begun(&pool->aio))
            return clock_after_ms(1);
        finish_writing_out(self);
    }
    if (self->stage == STAGE_PUBLISHING && publisher_finish(&pool->member, pool->remote))
        dismiss_workers(self);
    return NO_DEADLINE;
}
