/* wishes.c - waiting for a lock without sleeping. */
#include "bufmgr/wishes.h"

#include "bufmgr/async.h"
#include "bufmgr/content.h"
#include "bufmgr/deadlock.h"
#include "bufmgr/pin.h"
#include "shmem/bell.h"

/* A call that was not repeated for this long may have been given up, and this be another. */
enum {
    LONGEST_GAP_MS = 250
};

static struct wish *
own_wishes(const struct bufmgr *self)
{
    return wishes_of(self, self->member->slot);
}

/* The one that is there already, or else a free place, or else NULL. */
static struct wish *
find_wish(const struct bufmgr *self, wait_key wanted, page_tag tag)
{
    struct wish *wishes = own_wishes(self);
    struct wish *vacant = NULL;

    for (struct wish *wish = wishes; wish < wishes + MAX_WISHES; wish++) {
        if (word_load(&wish->wanted) == wanted && word_load(&wish->tag) == tag)
            return wish;
        if (!word_load(&wish->wanted))
            vacant = wish;
    }
    return vacant;
}

static int
check_timeout(struct bufmgr *self, struct wish *wish, uint64_t now)
{
    uint64_t timeout = member_own_setting(self->member, lock_timeout) * NS_PER_MS;

    self->member->wait_has_timeout = timeout;
    if (now - wish->asked_at > LONGEST_GAP_MS * NS_PER_MS)
        wish->timed_from = now;
    wish->asked_at = now;
    if (!timeout)
        return 0;
    bell_ring_at(self->member, now + ASYNC_NET_MS * NS_PER_MS);
    return now - wish->timed_from >= timeout ? -ETIMEDOUT : 0;
}

/* The time is read after the bell has begun to listen. So whoever finds the bell silent is older than it. */
int
wishes_note(struct bufmgr *self, wait_key wanted)
{
    page_tag tag = word_load(&bufmgr_descriptor(self, (buffer_id) wanted)->tag);
    struct wish *wish = find_wish(self, wanted, tag);
    uint64_t now = clock_now();

    if (!wish)
        return -EINPROGRESS;
    if (word_load(&wish->wanted)) {
        word_store(&wish->repeated_at, now);
    } else {
        word_store(&wish->tag, tag);
        word_store(&wish->since, now);
        word_store(&wish->repeated_at, 0);
        word_store(&wish->wanted, wanted);
        wish->timed_from = wish->asked_at = now;
    }
    wish->round = self->async->round;

    int status = check_timeout(self, wish, now);

    if (status == 0 && (status = deadlock_check_wish(self, wish)) == 0)
        return -EINPROGRESS;
    word_store(&wish->wanted, 0);
    if (status == -EDEADLK)
        self->async->lost_at = now;
    return status;
}

/* Each of these is false if its backend was gone before it could have heard of us. */

static bool
listen_for_owner(struct bufmgr *self, buffer_id buffer)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;

    bell_listen(self->member, wait_key_of(WAIT_CONTENT_LOCK, buffer));
    word_set(&lock->word, LOCK_SLEEPERS);
    return lwlock_owner(lock);
}

/*
 * For one holder only, since others may come and go all the time while that one stays. The second look that
 * lwlock_note_leaving() needs comes no sooner than the net, or it would wake each such program in vain.
 */
static bool
listen_for_holder(struct bufmgr *self, buffer_id buffer, enum wait_kind kind)
{
    unsigned bits = kind == WAIT_PINS ? HOLDS_PIN : HOLDS_SHARE;

    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++) {
        if (slot == self->member->slot || !holders_include(&self->holders, buffer, bits, slot))
            continue;
        bell_listen(self->member, bell_key_for_holder(wait_key_of(kind, buffer), slot));
        word_set(&bufmgr_descriptor(self, buffer)->lock.word, LOCK_LISTENERS);
        bell_ring_at(self->member, clock_after_ms(ASYNC_NET_MS));
        if (holders_include(&self->holders, buffer, bits, slot))
            return true;
    }
    return false;
}

int
wishes_await_lock(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    AO_t word = word_load(&bufmgr_descriptor(self, buffer)->lock.word);
    wait_key wanted = wait_key_of(WAIT_CONTENT_LOCK, buffer);
    bool is_listening;

    if (flags & PP_CLEANUP) {
        wanted = wait_key_of(WAIT_PINS, buffer);
        is_listening = listen_for_holder(self, buffer, WAIT_PINS);
    } else if (flags & PP_SHARED) {
        wanted |= WAIT_TO_SHARE;
        is_listening = listen_for_owner(self, buffer);
    } else {
        wanted |= content_is_shared_by_me(self, buffer) ? WAIT_TO_UPGRADE : 0;
        is_listening = listen_for_holder(self, buffer, WAIT_READERS) ||
                       ((word & OWNER_MASK) && listen_for_owner(self, buffer));
    }
    if (!is_listening)
        bell_ring_at(self->member, 0);
    return wishes_note(self, wanted);
}

static bool
is_granted(const struct bufmgr *self, wait_key wanted)
{
    buffer_id buffer = (buffer_id) wanted;

    if (wait_key_kind(wanted) == WAIT_EDIT)
        return pin_is_held(self, buffer) &&
               !(word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_ZEROING);
    return content_is_mine(self, buffer) ||
           ((wanted & WAIT_TO_SHARE) && content_is_shared_by_me(self, buffer));
}

void
wishes_forget_granted(struct bufmgr *self)
{
    for (struct wish *wish = own_wishes(self); wish < own_wishes(self) + MAX_WISHES; wish++)
        if (word_load(&wish->wanted) && is_granted(self, word_load(&wish->wanted)))
            word_store(&wish->wanted, 0);
}

void
wishes_forget_given_up(struct bufmgr *self)
{
    for (struct wish *wish = own_wishes(self); wish < own_wishes(self) + MAX_WISHES; wish++)
        if (word_load(&wish->wanted) && wish->round + 1 < self->async->round)
            word_store(&wish->wanted, 0);
}

void
wishes_forget_all(const struct bufmgr *self, uint32_t slot)
{
    for (struct wish *wish = wishes_of(self, slot); wish < wishes_of(self, slot) + MAX_WISHES; wish++)
        word_store(&wish->wanted, 0);
}
