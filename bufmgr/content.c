/* content.c - locks on a pinned page's bytes. */
#include "bufmgr/content.h"

#include "bufmgr/edit_log.h"
#include "bufmgr/follow.h"
#include "bufmgr/wishes.h"
#include "shmem/bell.h"

static uint64_t
deadline_for(const struct bufmgr *self, unsigned flags)
{
    uint32_t timeout_ms = member_own_setting(self->member, lock_timeout);

    self->member->wait_has_timeout = timeout_ms;
    if ((flags & PP_NOWAIT) || self->member->listens)
        return NO_WAITING;
    return timeout_ms ? clock_after_ms(timeout_ms) : NO_DEADLINE;
}

static int
explain(const struct bufmgr *self, buffer_id buffer, int status)
{
    if (status == -EAGAIN)
        return fail_buffer(self, buffer, EAGAIN, "another backend holds it, and PP_NOWAIT was given");
    if (status == -ETIMEDOUT)
        return fail_buffer(self, buffer, ETIMEDOUT, "another backend held it for longer than lock_timeout");
    return status;
}

static bool
is_to_listen(const struct bufmgr *self, unsigned flags, int status)
{
    return status == -EAGAIN && !(flags & PP_NOWAIT) && self->member->listens;
}

/* For the status of a try at a lock. */
static int
conclude(struct bufmgr *self, buffer_id buffer, unsigned flags, int status)
{
    return explain(self, buffer,
                   is_to_listen(self, flags, status) ? wishes_await_lock(self, buffer, flags) : status);
}

static int
exclude(struct bufmgr *self, buffer_id buffer, uint64_t deadline)
{
    return lwlock_exclude(self->member, &bufmgr_descriptor(self, buffer)->lock, &self->holders, buffer,
                          deadline);
}

static bool
others_pin(const struct bufmgr *self, buffer_id buffer)
{
    return bufmgr_is_pinned_by_other(self, buffer, self->member->slot);
}

/*
 * The lock word has room for one pin waiter. A second makes a cycle with it, as each pins the page. If either
 * is a transaction the second waits without the place, for the search for deadlocks to choose between them.
 */
static int
become_pin_waiter(const struct bufmgr *self, buffer_id buffer, struct waiter *waiter)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;
    uint32_t name = self->member->slot + 1;
    AO_t place =
        (AO_t) name << LOCK_PIN_WAITER_SHIFT | (self->transaction.open ? LOCK_PIN_WAITER_IN_TRANSACTION : 0);
    AO_t word;

    while (!lwlock_pin_waiter(word = word_load(&lock->word)))
        waiter->needs_second_look |= word_swap_if(&lock->word, word, word | place);
    if (lwlock_pin_waiter(word) == name || ((word | place) & LOCK_PIN_WAITER_IN_TRANSACTION))
        return 0;
    member_count(self->member, COUNT_DEADLOCKS, 1);
    return fail_buffer(self, buffer, EDEADLK, "another backend is already waiting for PP_CLEANUP");
}

static int
await_pins(struct bufmgr *self, buffer_id buffer, uint64_t deadline)
{
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_PINS, buffer), deadline);
    int status = 0;

    waiter.needs_second_look = true; /* we may have had the place already, for only a moment */
    while (status == 0 && (status = become_pin_waiter(self, buffer, &waiter)) == 0 &&
           others_pin(self, buffer))
        status = wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
    return status;
}

/*
 * It waits for the pins without the lock, since their holders may need the lock before they can let go. But
 * an exclusive lock that the backend had already is not ours to give up.
 */
static int
lock_for_cleanup(struct bufmgr *self, buffer_id buffer, uint64_t deadline)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;
    bool had_it = content_is_mine(self, buffer);
    int status;

    while ((status = had_it ? 0 : exclude(self, buffer, deadline)) == 0 && others_pin(self, buffer)) {
        if (!had_it)
            lwlock_disown(self->member, lock, wait_key_of(WAIT_CONTENT_LOCK, buffer));
        if ((status = deadline == NO_WAITING ? -EAGAIN : await_pins(self, buffer, deadline)) < 0)
            break;
    }
    if (lwlock_pin_waiter(word_load(&lock->word)) == self->member->slot + 1) {
        word_clear(&lock->word, LOCK_OF_PIN_WAITER);
        wake_all(self->member, wait_key_of(WAIT_PINS, buffer)); /* for one of them to take the place */
    }
    return status;
}

/* Makes shared memory show at least the lock that `flags` ask for. */
static int
acquire(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    bool sharing = content_is_shared_by_me(self, buffer);
    bool mine = content_is_mine(self, buffer);

    if ((mine || (sharing && !(flags & PP_SHARED))) && !self->transaction.open)
        return fail_buffer(self, buffer, EDEADLK, "this backend already holds a lock on it");
    if (flags & PP_CLEANUP)
        return lock_for_cleanup(self, buffer, deadline_for(self, flags));
    if (flags & PP_EXCLUSIVE)
        return mine ? 0 : exclude(self, buffer, deadline_for(self, flags));
    if (!mine && !sharing)
        return lwlock_share(self->member, &bufmgr_descriptor(self, buffer)->lock, self->holder, buffer,
                            deadline_for(self, flags));
    if (!sharing)
        lwlock_share_own(self->member, &bufmgr_descriptor(self, buffer)->lock, self->holder, buffer);
    return 0;
}

static int
lock_once(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    struct repeat *repeat = repeats_find(&self->repeats, buffer);
    int status = acquire(self, buffer, flags);

    if (status == 0 && repeat)
        ++*(flags & PP_SHARED ? &repeat->shares : &repeat->exclusives);
    return conclude(self, buffer, flags, status);
}

int
content_lock_slowly(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    int status = lock_once(self, buffer, flags);

    while (unlikely(self->follow) && status == 0 && !follow_allows_lock(self, buffer)) {
        content_unlock(self, buffer, content_mode(flags));
        if ((status = follow_await_page(self, buffer, flags)) == 0)
            status = lock_once(self, buffer, flags);
    }
    return status;
}

int
content_upgrade(struct bufmgr *self, buffer_id buffer, unsigned held, unsigned flags)
{
    if (held == PP_EXCLUSIVE)
        return conclude(self, buffer, flags, acquire(self, buffer, flags));

    int status = content_lock_slowly(self, buffer, flags);

    if (status == 0)
        content_unlock_shared(self, buffer);
    return status;
}

void
content_unlock_shared(struct bufmgr *self, buffer_id buffer)
{
    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    if (!repeat || --repeat->shares == 0)
        lwlock_let_go(self->member, &bufmgr_descriptor(self, buffer)->lock, self->holder, buffer,
                      HOLDS_SHARE);
}

static bool
is_being_zeroed(const struct bufmgr *self, buffer_id buffer)
{
    return word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_ZEROING;
}

static bool
is_being_edited(const struct bufmgr *self, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t state = word_load(&descriptor->state);

    return (state & BUFFER_ZEROING) || ((state & BUFFER_VALID) && (word_load(&descriptor->version) & 1));
}

/*
 * A commit looks for watchers after its swap, but settles its pages with no further barrier. So a watcher
 * that comes after the swap may be missed, and must look again by itself. It asks this before it asks whether
 * to wait at all. Zeroing and a growth do end with a barrier, so their watchers are spared this.
 */
static bool
is_being_settled(const struct bufmgr *self, buffer_id buffer)
{
    uint32_t owner = lwlock_owner(&bufmgr_descriptor(self, buffer)->lock);

    return owner && edit_log_is_committed(self, edit_log_of(self, owner - 1));
}

static int
watch(struct bufmgr *self, buffer_id buffer, unsigned flags, content_test_fn *is_busy, wait_key mode)
{
    uint64_t deadline = deadline_for(self, flags);
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_EDIT, buffer), deadline);
    AO_t *lock = &bufmgr_descriptor(self, buffer)->lock.word;
    int status = 0;

    waiter.wanted |= mode;
    while (status == 0) {
        waiter.needs_second_look |= is_busy == is_being_edited && is_being_settled(self, buffer);
        if (!is_busy(self, buffer))
            break;
        status = deadline == NO_WAITING ? -EAGAIN : wait_step(&waiter, lock, LOCK_WATCHERS);
    }
    wait_end(&waiter);
    if (is_to_listen(self, flags, status)) {
        bell_listen(self->member, waiter.key);
        word_set(lock, LOCK_WATCHERS);
        status = is_busy(self, buffer) ? wishes_note(self, waiter.wanted) : 0;
    }
    return explain(self, buffer, status);
}

int
content_watch(struct bufmgr *self, buffer_id buffer, unsigned flags, content_test_fn *is_busy)
{
    return is_busy(self, buffer) ? watch(self, buffer, flags, is_busy, 0) : 0;
}

int
content_await_edit(struct bufmgr *self, buffer_id buffer, unsigned flags, bool only_zeroing)
{
    return only_zeroing ? watch(self, buffer, flags, is_being_zeroed, WAIT_FOR_CONTENTS)
                        : watch(self, buffer, flags, is_being_edited, 0);
}
