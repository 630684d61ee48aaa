/* lwlock.c - the waiting paths of the sleeping lock, and whose turn it is. */
#include "shmem/lwlock.h"

#include "base/error.h"
#include "shmem/bell.h"

enum {
    PATIENCE_MS = 2, /* of a waiter, before it is named as next */
    LAPSE_MS = 10    /* of the others, with one that is named and does not come */
};

static uint32_t
next_of(AO_t word)
{
    return (uint32_t) (word >> LOCK_NEXT_SHIFT) & OWNER_MASK;
}

/* How the one that is named as next wants the lock that `key` is for; or 0 if it does not, any more. */
static wait_key
wish_of_next(const struct member *self, uint32_t next, wait_key key)
{
    wait_key wanted = next ? word_load(&self->slots[next - 1].wanted) : 0;

    return (wanted | WAIT_MODES) == (key | WAIT_MODES) ? wanted : 0;
}

/* False if it was not `from` that the word named. */
static bool
rename_next(struct lwlock *lock, uint32_t from, uint32_t to)
{
    for (AO_t word; next_of(word = word_load(&lock->word)) == from;)
        if (word_swap_if(&lock->word, word, (word & ~LOCK_NEXT) | (AO_t) to << LOCK_NEXT_SHIFT))
            return true;
    return false;
}

/* ---- Waking ---- */

struct oldest {
    uint32_t name; /* slot + 1, or 0 */
    uint64_t since;
};

struct sleepers {
    struct oldest of_all, of_writers;
    wait_key modes;
};

static void
compete(struct oldest *oldest, uint32_t slot, uint64_t since)
{
    if (!oldest->name || since < oldest->since)
        *oldest = (struct oldest){slot + 1, since};
}

static struct sleepers
find_sleepers(const struct member *self, wait_key key)
{
    uint32_t backends = (uint32_t) word_load(&self->roster->slots_used);
    struct sleepers found = {0};

    for (uint32_t slot = 0; slot < self->slot_count; slot++) {
        if (slot == backends)
            slot = self->max_backends;

        wait_key shown = word_load(&self->waits[slot]);

        if ((shown & ~WAIT_MODES) != key)
            continue;

        uint64_t since = word_load(&self->slots[slot].waiting_since);

        found.modes |= shown & WAIT_MODES;
        compete(&found.of_all, slot, since);
        if (shown == key)
            compete(&found.of_writers, slot, since);
    }
    return found;
}

/* A sleeper shows its key and then raises the flag. So we lower the flag and then look for keys once more. */
static struct sleepers
find_sleepers_or_lower_flag(const struct member *self, struct lwlock *lock, wait_key key)
{
    struct sleepers found = find_sleepers(self, key);

    if (found.of_all.name)
        return found;
    word_clear(&lock->word, LOCK_SLEEPERS);
    found = find_sleepers(self, key);
    if (found.of_all.name)
        word_set(&lock->word, LOCK_SLEEPERS);
    return found;
}

/*
 * Those whom we leave asleep depend on the one that we wake or name: it gets the lock and passes it on in its
 * turn, or passes it on as it gives up. One that turns out to have left already is replaced by another.
 */
void
lwlock_pass_on(const struct member *self, struct lwlock *lock, wait_key key)
{
    for (struct sleepers found; (found = find_sleepers_or_lower_flag(self, lock, key)).of_all.name;) {
        uint32_t next = next_of(word_load(&lock->word));
        wait_key wish = wish_of_next(self, next, key);

        if (!wish && (self->gives_way || clock_now() > found.of_all.since + PATIENCE_MS * NS_PER_MS)) {
            rename_next(lock, next, found.of_all.name);
            next = next_of(word_load(&lock->word));
            wish = wish_of_next(self, next, key);
        }
        if (found.modes & WAIT_TO_UPGRADE)
            wake_all(self, key | WAIT_TO_UPGRADE);
        if ((found.modes & WAIT_TO_SHARE) && (!wish || (wish & WAIT_TO_SHARE)))
            wake_all(self, key | WAIT_TO_SHARE);
        if (wish)
            wake_slot(self, next - 1, wish);
        if (wish || !found.of_writers.name || wake_slot(self, found.of_writers.name - 1, key))
            break;
    }
    /* Last, since we may have lowered the flag that one of them has just raised. */
    bell_ring_listeners(self, key);
}

/* While the flag is down, a holder may let go unheard. So whoever is found only after that is rung at once.
 */
static void
ring_for_holder(const struct member *self, struct lwlock *lock, uint32_t object, unsigned kinds)
{
    wait_key readers = wait_key_of(WAIT_READERS, object);
    wait_key pins = wait_key_of(WAIT_PINS, object);

    if (kinds & HOLDS_SHARE)
        bell_ring_listeners(self, bell_key_for_holder(readers, self->slot));
    if (kinds & HOLDS_PIN)
        bell_ring_listeners(self, bell_key_for_holder(pins, self->slot));
    if (bell_has_listeners(self, readers) || bell_has_listeners(self, pins))
        return;
    word_clear(&lock->word, LOCK_LISTENERS);
    bell_ring_for_all_holders(self, readers);
    bell_ring_for_all_holders(self, pins);
}

/* The flag may be a leftover of a writer that lost the word, so there need not be an owner. */
void
lwlock_wake_drainers(const struct member *self, struct lwlock *lock, uint32_t object, unsigned kinds)
{
    barrier_full();

    AO_t word = word_load(&lock->word);
    uint32_t pin_waiter = lwlock_pin_waiter(word);

    if ((word & LOCK_DRAINING) && (word & OWNER_MASK))
        wake_slot(self, (word & OWNER_MASK) - 1, wait_key_of(WAIT_READERS, object));
    if (pin_waiter)
        wake_slot(self, pin_waiter - 1, wait_key_of(WAIT_PINS, object));
    if (word & LOCK_LISTENERS)
        ring_for_holder(self, lock, object, kinds);
}

/* ---- Waiting ---- */

struct request {
    struct waiter waiter;
    struct lwlock *lock;
    uint32_t gave_way_to; /* and has seen no owner since */
    uint64_t lapse_at;
    bool is_draining;  /* since it last took the word */
    bool ended_a_turn; /* sleepers may have been left to the one whose name it took out of the word */
};

static struct request
request_begin(const struct member *self, struct lwlock *lock, wait_key key, uint64_t deadline)
{
    return (struct request){.waiter = wait_begin(self, key, deadline), .lock = lock};
}

static bool
is_mine(const struct request *request, AO_t word)
{
    return (word & OWNER_MASK) == request->waiter.member->slot + 1;
}

/* Does the word have an owner, or is it being kept for another waiter? */
static bool
is_taken(struct request *request, AO_t word)
{
    const struct member *self = request->waiter.member;
    wait_key key = request->waiter.wanted;
    uint32_t next = next_of(word);

    if (word & OWNER_MASK) {
        request->gave_way_to = 0;
        return true;
    }
    if (!next || next == self->slot + 1 || request->waiter.deadline == NO_WAITING)
        return false;

    wait_key wish = wish_of_next(self, next, key);

    if ((key & wish & WAIT_TO_SHARE) || (wish && (key & ~wish & WAIT_TO_UPGRADE)))
        return false;
    if (request->gave_way_to != next) {
        request->gave_way_to = next;
        request->lapse_at = clock_after_ms(LAPSE_MS);
    }
    if (wish && clock_now() < request->lapse_at) {
        request->waiter.look_again_at = request->lapse_at;
        return true;
    }
    request->ended_a_turn |= rename_next(request->lock, next, 0);
    return false;
}

static bool
take_word(struct request *request)
{
    const struct member *self = request->waiter.member;
    wait_key key = request->waiter.wanted;
    bool upgrading = key & WAIT_TO_UPGRADE;

    for (AO_t word; !is_mine(request, word = word_load(&request->lock->word));) {
        /* A writer cannot have got past our shared lock, so it is still waiting and has changed nothing. */
        uint32_t displaced = upgrading && !(word & LOCK_UPGRADING) ? word & OWNER_MASK : 0;
        AO_t flags = (upgrading ? LOCK_UPGRADING : 0) | (displaced ? LOCK_SLEEPERS : 0);

        if (!displaced && is_taken(request, word))
            return false;
        if (!word_swap_if(&request->lock->word, word,
                          (word & ~(AO_t) LOCK_OF_OWNER) | flags | (self->slot + 1)))
            continue;
        request->waiter.shown = 0; /* if we had the word before, our key and flag went with it */
        request->is_draining = false;
        if (displaced)
            wait_redirect(self, displaced - 1, wait_key_of(WAIT_READERS, (uint32_t) key), key & ~WAIT_MODES);
    }
    return true;
}

static int
request_step(struct request *request, bool draining)
{
    struct waiter *waiter = &request->waiter;

    if (waiter->deadline == NO_WAITING)
        return -EAGAIN;
    waiter->needs_second_look |= draining && !request->is_draining;
    request->is_draining = draining;
    waiter->key = draining ? wait_key_of(WAIT_READERS, (uint32_t) waiter->wanted) : waiter->wanted;
    return wait_step(waiter, &request->lock->word, draining ? LOCK_DRAINING : LOCK_SLEEPERS);
}

/* A swap, because a reader that upgrades may be taking the word from this writer at the same moment. */
static bool
give_up_word(struct lwlock *lock, uint32_t slot)
{
    for (AO_t word; ((word = word_load(&lock->word)) & OWNER_MASK) == slot + 1;)
        if (word_swap_if(&lock->word, word, word & ~(AO_t) LOCK_OF_OWNER))
            return true;
    return false;
}

/*
 * Paired with lwlock_pass_on(): either that sees that we want the lock no more, or we see our name. The
 * sleepers can be left to an owner, but not to one who has just followed us: it may be waiting for the shared
 * lock of an upgrader that went to sleep behind us.
 */
static int
request_end(struct request *request, int status)
{
    const struct member *self = request->waiter.member;
    struct lwlock *lock = request->lock;

    wait_end(&request->waiter);
    request->ended_a_turn |= rename_next(lock, self->slot + 1, 0);

    bool had_word = status < 0 && give_up_word(lock, self->slot);
    AO_t word = word_load(&lock->word);

    if ((word & LOCK_SLEEPERS) &&
        (had_word || ((status < 0 || request->ended_a_turn) && !(word & OWNER_MASK))))
        lwlock_pass_on(self, lock, request->waiter.wanted & ~WAIT_MODES);
    return status;
}

int
lwlock_own(const struct member *self, struct lwlock *lock, wait_key key, uint64_t deadline)
{
    if (lwlock_try_own(self, lock))
        return 0;

    struct request request = request_begin(self, lock, key, deadline);
    int status = 0;

    while (status == 0 && !take_word(&request))
        status = request_step(&request, false);
    return request_end(&request, status);
}

int
lwlock_exclude(const struct member *self, struct lwlock *lock, const struct holders *holders, uint32_t object,
               uint64_t deadline)
{
    wait_key mode = holders_include(holders, object, HOLDS_SHARE, self->slot) ? WAIT_TO_UPGRADE : 0;
    struct request request =
        request_begin(self, lock, wait_key_of(WAIT_CONTENT_LOCK, object) | mode, deadline);
    int status = 0;

    while (status == 0) {
        bool has_word = take_word(&request);

        if (!has_word || lwlock_has_other_readers(self, lock, holders, object))
            status = request_step(&request, has_word);
        else if (is_mine(&request, word_load(&lock->word)))
            break;
    }
    return request_end(&request, status);
}

static bool
try_share(struct request *request, struct holder holder, uint32_t object)
{
    const struct member *self = request->waiter.member;
    struct lwlock *lock = request->lock;
    AO_t mine = lwlock_reader_bits(self);

    while (!is_taken(request, word_load(&lock->word))) {
        holder_take(holder, object, HOLDS_SHARE);
        lwlock_join_readers(self, lock);
        if ((word_load(&lock->word) & (OWNER_MASK | mine)) == mine)
            return true;
        lwlock_let_go(self, lock, holder, object, HOLDS_SHARE);
    }
    return false;
}

int
lwlock_share(const struct member *self, struct lwlock *lock, struct holder holder, uint32_t object,
             uint64_t deadline)
{
    struct request request =
        request_begin(self, lock, wait_key_of(WAIT_CONTENT_LOCK, object) | WAIT_TO_SHARE, deadline);
    int status = 0;

    while (status == 0 && !try_share(&request, holder, object))
        status = request_step(&request, false);
    return request_end(&request, status);
}

void
lwlock_reclaim(struct lwlock *lock, uint32_t slot)
{
    if (lwlock_pin_waiter(word_load(&lock->word)) == slot + 1)
        word_clear(&lock->word, LOCK_OF_PIN_WAITER);
    rename_next(lock, slot + 1, 0);
    give_up_word(lock, slot);
}
