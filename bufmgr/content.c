/* content.c - locks on a pinned page's bytes. */
#include "bufmgr/content.h"

static uint64_t
deadline_for(const struct bufmgr *self, unsigned flags)
{
    uint32_t timeout_ms = self->member->settings.lock_timeout;

    return flags & PP_NOWAIT ? NO_WAITING : timeout_ms ? clock_after_ms(timeout_ms) : NO_DEADLINE;
}

static int
refuse(const struct bufmgr *self, buffer_id buffer, int code, const char *what)
{
    return fail_page(self, word_load(&bufmgr_descriptor(self, buffer)->tag), code, what);
}

static int
explain(const struct bufmgr *self, buffer_id buffer, int status)
{
    if (status == -EAGAIN)
        return refuse(self, buffer, EAGAIN, "another backend holds it, and PP_NOWAIT was given");
    if (status == -ETIMEDOUT)
        return refuse(self, buffer, ETIMEDOUT, "another backend held it for longer than lock_timeout");
    return status;
}

static int
lock_exclusive(struct bufmgr *self, buffer_id buffer, uint64_t deadline)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;
    int status = lwlock_own(self->member, lock, wait_key_of(WAIT_CONTENT_LOCK, buffer), deadline);

    return status < 0 ? status : lwlock_drain(self->member, lock, &self->holders, buffer, deadline);
}

int
content_finish_exclusive(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;

    return explain(self, buffer,
                   lwlock_drain(self->member, lock, &self->holders, buffer, deadline_for(self, flags)));
}

static bool
others_pin(const struct bufmgr *self, buffer_id buffer)
{
    return holders_any(&self->holders, buffer, HOLDERS_PINS, &self->holder);
}

static bool
become_pin_waiter(const struct bufmgr *self, struct lwlock *lock)
{
    for (AO_t word; !((word = word_load(&lock->word)) & LOCK_PIN_WAITER);)
        if (word_swap_if(&lock->word, word, word | (AO_t) (self->member->slot + 1) << LOCK_PIN_WAITER_SHIFT))
            return true;
    return false;
}

/* It waits for the pins without the lock, since their holders may need the lock before they can let go. */
static int
lock_for_cleanup(struct bufmgr *self, buffer_id buffer, uint64_t deadline)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;
    bool waiting = false;
    int status;

    while ((status = lock_exclusive(self, buffer, deadline)) == 0 && others_pin(self, buffer)) {
        content_unlock_exclusive(self, buffer);
        if (deadline == NO_WAITING)
            return -EAGAIN;
        if (!waiting && !become_pin_waiter(self, lock))
            return refuse(self, buffer, EDEADLK, "another backend is already waiting for PP_CLEANUP");
        waiting = true;

        struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_PINS, buffer), deadline);

        while (status == 0 && others_pin(self, buffer))
            status = wait_step(&waiter, NULL, 0);
        wait_end(&waiter);
        if (status < 0)
            break;
    }
    if (waiting)
        word_clear(&lock->word, LOCK_PIN_WAITER);
    return status;
}

int
content_lock_slowly(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    bool sharing = AO_load(&self->holder.stripe[buffer]) & self->holder.share;
    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    /* Each lock is taken through a pin of its own, so a second one finds the pins counted. */
    if (sharing && (flags & PP_SHARED) && repeat) {
        repeat->shares++;
        return 0;
    }
    if (sharing || content_is_mine(self, buffer))
        return refuse(self, buffer, EDEADLK, "this backend already holds a lock on it");

    uint64_t deadline = deadline_for(self, flags);
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;

    return explain(self, buffer,
                   flags & PP_SHARED      ? lwlock_share(self->member, lock, &self->holder, buffer, deadline)
                   : flags & PP_EXCLUSIVE ? lock_exclusive(self, buffer, deadline)
                                          : lock_for_cleanup(self, buffer, deadline));
}

void
content_unlock_shared(struct bufmgr *self, buffer_id buffer)
{
    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    if (repeat && repeat->shares > 0)
        repeat->shares--;
    else
        lwlock_let_go(self->member, &bufmgr_descriptor(self, buffer)->lock, &self->holder, buffer,
                      self->holder.share);
}

static bool
is_being_edited(const struct descriptor *descriptor, bool only_zeroing)
{
    AO_t state = word_load(&descriptor->state);

    return (state & BUFFER_ZEROING) ||
           (!only_zeroing && (state & BUFFER_VALID) && (word_load(&descriptor->version) & 1));
}

int
content_await_edit(struct bufmgr *self, buffer_id buffer, unsigned flags, bool only_zeroing)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    uint64_t deadline = deadline_for(self, flags);
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_CONTENT_LOCK, buffer), deadline);
    int status = 0;

    while (status == 0 && is_being_edited(descriptor, only_zeroing))
        status = deadline == NO_WAITING ? -EAGAIN : wait_step(&waiter, &descriptor->lock.word, LOCK_SLEEPERS);
    wait_end(&waiter);
    return explain(self, buffer, status);
}
