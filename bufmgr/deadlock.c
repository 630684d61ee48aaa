/*
 * deadlock.c - finds cycles of waits, with no lock and no timer.
 *
 * A backend marks itself blocked, with a full barrier, and then follows the waits from its own. So the last
 * to join a cycle sees all of it. A blocked backend takes and releases nothing. If every member of a cycle
 * shows the same blocking before and after we have read the cycle's edges, those all held at once, and none
 * can end.
 *
 * The member with the highest rank gives up, and it is only ever itself that a backend chooses. One that
 * finds a cycle and is not its victim wakes those who outrank it, to look for themselves.
 *
 * A backend that is not blocked may have wishes instead (wishes.h), and may have given any of them up. So a
 * wish counts only if it has been repeated since the last member joined the cycle, and only against those who
 * were in its way then. One that finds a cycle but for such wishes rings their backends, which repeat the
 * calls that they still want, and search in their turn.
 */
#include "bufmgr/deadlock.h"

#include "bufmgr/wishes.h"
#include "shmem/bell.h"
#include "shmem/spinlock.h"

#include <stdio.h>
#include <string.h>

/*
 * A rank is one of these above a time, so the youngest transaction loses. A retry keeps the age of its first
 * try, so in the end it is the oldest, and wins. A backend that is never to be chosen has rank 0.
 */
#define RANK_PLAIN ((AO_t) 1 << 62)
#define RANK_TRANSACTION ((AO_t) 1 << 63)

enum {
    GIVE_WAY_MS = 10
};

static struct slot *
slot_at(const struct bufmgr *self, uint32_t slot)
{
    return &self->member->slots[slot];
}

static uint32_t
list_holders(const struct bufmgr *self, uint32_t waiter, buffer_id buffer, unsigned kinds, uint16_t *blockers)
{
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (slot != waiter && holders_include(&self->holders, buffer, kinds, slot))
            blockers[count++] = (uint16_t) slot;
    return count;
}

/* Some waiters need not wait for the lock's owner. Such a one has been woken, and has yet to notice. */
static bool
has_clear_way(const struct descriptor *descriptor, AO_t word, wait_key wanted)
{
    if (wanted & WAIT_TO_UPGRADE)
        return !(word & LOCK_UPGRADING);
    if (wanted & WAIT_FOR_CONTENTS)
        return !(word_load(&descriptor->state) & BUFFER_ZEROING);
    return wait_key_kind(wanted) == WAIT_EDIT && !word_load(&descriptor->edits);
}

uint32_t
deadlock_find_blockers(const struct bufmgr *self, uint32_t slot, uint16_t blockers[MAX_BACKENDS])
{
    wait_key wanted = word_load(&slot_at(self, slot)->wanted);
    buffer_id buffer = (buffer_id) wanted;

    if (!wait_is_for_page(wanted))
        return 0;
    if (wait_key_kind(wanted) == WAIT_PINS)
        return list_holders(self, slot, buffer, HOLDS_PIN, blockers);

    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t word = word_load(&descriptor->lock.word);
    uint32_t owner = word & OWNER_MASK;

    if (owner == slot + 1)
        return list_holders(self, slot, buffer, HOLDS_SHARE, blockers);
    if (has_clear_way(descriptor, word, wanted))
        return 0;
    blockers[0] = (uint16_t) (owner - 1);
    return owner != 0;
}

/* A wish for the exclusive lock does not take the word, so the readers are in its way as well as an owner. */
static bool
is_in_way_of(const struct bufmgr *self, wait_key wanted, uint32_t slot)
{
    buffer_id buffer = (buffer_id) wanted;
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t word = word_load(&descriptor->lock.word);

    if (wait_key_kind(wanted) == WAIT_PINS)
        return holders_include(&self->holders, buffer, HOLDS_PIN, slot);
    if ((word & OWNER_MASK) == slot + 1 && !has_clear_way(descriptor, word, wanted))
        return true;
    return wait_key_kind(wanted) == WAIT_CONTENT_LOCK && !(wanted & WAIT_TO_SHARE) &&
           holders_include(&self->holders, buffer, HOLDS_SHARE, slot);
}

static slot_set
all_in_way_of(const struct bufmgr *self, wait_key wanted, uint32_t waiter)
{
    slot_set blockers = 0;

    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (slot != waiter && is_in_way_of(self, wanted, slot))
            blockers |= slot_set_of(slot);
    return blockers;
}

static bool
outranks(const struct bufmgr *self, uint32_t slot, uint32_t other)
{
    AO_t rank = word_load(&slot_at(self, slot)->rank);
    AO_t other_rank = word_load(&slot_at(self, other)->rank);

    return rank > other_rank || (rank && rank == other_rank && slot > other);
}

/* Breadth first, from this backend. A node's parent is the node that waits for it. */
struct search {
    const struct wish *own_wish; /* NULL if this backend is blocked */
    uint64_t repeated_after;     /* of the wishes that count; or 0 for all, repeated or not */
    struct node {
        uint16_t slot, parent;
        uint32_t blockings;
    } nodes[MAX_BACKENDS];
    uint32_t count;
    bool seen[MAX_BACKENDS];
    uint16_t blockers[MAX_BACKENDS];
};

enum {
    NO_CYCLE = -1
};

/* The wish's key, or 0 if it does not count. */
static wait_key
counted(const struct bufmgr *self, const struct search *search, const struct wish *wish)
{
    wait_key wanted = word_load(&wish->wanted);

    if (!wanted || word_load(&wish->tag) != word_load(&bufmgr_descriptor(self, (buffer_id) wanted)->tag))
        return 0;
    return wish == search->own_wish || word_load(&wish->repeated_at) >= search->repeated_after ? wanted : 0;
}

static bool
is_blocked(const struct bufmgr *self, uint32_t slot)
{
    return word_load(&slot_at(self, slot)->blockings) & 1;
}

static bool
counts_against(const struct search *search, const struct wish *wish, uint32_t holder)
{
    return wish == search->own_wish || !search->repeated_after ||
           !(slot_set_of(holder) & ~word_load(&wish->blockers));
}

/* The wish with which `waiter` waits for `holder`, or NULL. */
static const struct wish *
wish_between(const struct bufmgr *self, const struct search *search, uint32_t waiter, uint32_t holder)
{
    const struct wish *wishes = wishes_of(self, waiter);

    for (const struct wish *wish = wishes; holder != waiter && wish < wishes + MAX_WISHES; wish++) {
        wait_key wanted =
            waiter != self->member->slot || wish == search->own_wish ? counted(self, search, wish) : 0;

        if (wanted && is_in_way_of(self, wanted, holder) && counts_against(search, wish, holder))
            return wish;
    }
    return NULL;
}

static bool
has_wishes(const struct bufmgr *self, const struct search *search, uint32_t slot)
{
    for (uint32_t i = 0; slot < bells_used(self->member) && i < MAX_WISHES; i++)
        if (counted(self, search, &wishes_of(self, slot)[i]))
            return true;
    return false;
}

/* Leaves in `search->blockers` those whom the slot waits for. While it is blocked, its wishes can wait. */
static uint32_t
follow(const struct bufmgr *self, struct search *search, uint32_t waiter)
{
    uint32_t count = 0;

    if (is_blocked(self, waiter))
        return deadlock_find_blockers(self, waiter, search->blockers);
    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (wish_between(self, search, waiter, slot))
            search->blockers[count++] = (uint16_t) slot;
    return count;
}

/* Returns the first node that waits for us. With `as_victim` it leaves out all who outrank us. */
static int
search_from_self(const struct bufmgr *self, struct search *search, bool as_victim)
{
    uint32_t me = self->member->slot;
    int closing = NO_CYCLE;

    memset(search->seen, false, self->member->max_backends);
    search->nodes[0] = (struct node){.slot = (uint16_t) me};
    search->count = 1;
    for (uint32_t at = 0; at < search->count; at++) {
        for (uint32_t i = follow(self, search, search->nodes[at].slot); i-- > 0;) {
            uint16_t slot = search->blockers[i];
            uint32_t blockings = (uint32_t) word_load(&slot_at(self, slot)->blockings);

            if (slot == me) {
                closing = closing == NO_CYCLE ? (int) at : closing;
            } else if (((blockings & 1) || has_wishes(self, search, slot)) && !search->seen[slot] &&
                       !(as_victim && outranks(self, slot, me))) {
                search->seen[slot] = true;
                search->nodes[search->count++] = (struct node){slot, (uint16_t) at, blockings};
            }
        }
    }
    return closing;
}

static bool
waits_for(const struct bufmgr *self, struct search *search, uint32_t waiter, uint32_t holder)
{
    for (uint32_t i = follow(self, search, waiter); i-- > 0;)
        if (search->blockers[i] == holder)
            return true;
    return false;
}

static uint64_t
waits_since(const struct bufmgr *self, const struct search *search, uint32_t waiter, uint32_t holder)
{
    const struct wish *wish = is_blocked(self, waiter) ? NULL : wish_between(self, search, waiter, holder);

    return word_load(wish ? &wish->since : &slot_at(self, waiter)->waiting_since);
}

/* When the cycle's last member began to wait. */
static uint64_t
closed_at(const struct bufmgr *self, const struct search *search, int closing)
{
    const struct node *nodes = search->nodes;
    uint64_t last = waits_since(self, search, nodes[closing].slot, nodes[0].slot);

    for (int at = closing; at > 0; at = nodes[at].parent)
        last = max_u64(last, waits_since(self, search, nodes[nodes[at].parent].slot, nodes[at].slot));
    return last;
}

/* The search read each edge before it knew the holder to be blocked. So read them again, and then the counts.
 */
static bool
confirm(const struct bufmgr *self, struct search *search, int closing)
{
    const struct node *nodes = search->nodes;
    bool holds = waits_for(self, search, nodes[closing].slot, nodes[0].slot);

    for (int at = closing; holds && at > 0; at = nodes[at].parent)
        holds = waits_for(self, search, nodes[nodes[at].parent].slot, nodes[at].slot);
    for (int at = closing; holds && at > 0; at = nodes[at].parent)
        holds = (uint32_t) word_load(&slot_at(self, nodes[at].slot)->blockings) == nodes[at].blockings;
    return holds;
}

static int
give_up(struct bufmgr *self, const struct search *search, int closing)
{
    char what[160];
    int holder = closing;

    while (search->nodes[holder].parent > 0)
        holder = search->nodes[holder].parent;
    (void) snprintf(what, sizeof what, "deadlock: process %d holds it, and is waiting for this backend; %s",
                    (int) word_load(&slot_at(self, search->nodes[holder].slot)->pid),
                    self->transaction.open ? "roll back, and try again"
                                           : "release your locks, and try again");
    member_count(self->member, COUNT_DEADLOCKS, 1);
    self->member->gives_way = true;
    self->transaction.lost = self->transaction.open;
    self->lost_to = search->nodes[closing].slot + 1U;

    const AO_t *wanted =
        search->own_wish ? &search->own_wish->wanted : &slot_at(self, self->member->slot)->wanted;

    self->winner_waits_since = waits_since(self, search, self->lost_to - 1, self->member->slot);
    return fail_buffer(self, (buffer_id) word_load(wanted), EDEADLK, what);
}

static void
wake_higher_ranks(const struct bufmgr *self, const struct search *search)
{
    for (uint32_t at = 1; at < search->count; at++) {
        uint32_t slot = search->nodes[at].slot;
        wait_key key = word_load(&self->member->waits[slot]);

        if (!outranks(self, slot, self->member->slot))
            continue;
        if (wait_is_for_page(key))
            wake_slot(self->member, slot, key);
        else
            bell_ring(self->member, slot);
    }
}

static bool
is_stale(const struct bufmgr *self, const struct wish *wish, uint32_t waiter, uint64_t since)
{
    wait_key wanted = word_load(&wish->wanted);

    return wanted && (word_load(&wish->repeated_at) < since ||
                      (all_in_way_of(self, wanted, waiter) & ~word_load(&wish->blockers)));
}

/* If there is a cycle but for wishes that are stale, asks for them to be repeated. */
static bool
ask_for_repeats(const struct bufmgr *self, struct search *search, uint64_t since)
{
    search->repeated_after = 0;
    if (!bells_used(self->member) || search_from_self(self, search, false) == NO_CYCLE)
        return false;
    for (uint32_t at = 1; at < search->count; at++) {
        uint32_t slot = search->nodes[at].slot;

        for (const struct wish *wish = wishes_of(self, slot); wish < wishes_of(self, slot) + MAX_WISHES;
             wish++)
            if (is_stale(self, wish, slot, since))
                bell_ring(self->member, slot);
    }
    return true;
}

static void
show_rank(struct bufmgr *self, uint64_t since)
{
    struct transaction *transaction = &self->transaction;
    AO_t rank = self->member->wait_has_timeout ? 0 : RANK_PLAIN | since;

    if (transaction->open && !transaction->birth)
        transaction->birth = since;
    self->member->gives_way = false;
    word_store(&slot_at(self, self->member->slot)->rank,
               transaction->open ? RANK_TRANSACTION | transaction->birth : rank);
}

static int
break_cycle(struct bufmgr *self, const struct wish *own_wish, uint64_t since)
{
    AO_t rank = word_load(&slot_at(self, self->member->slot)->rank);
    struct search search;
    struct search below;

    search.own_wish = below.own_wish = own_wish;
    search.repeated_after = below.repeated_after = since;
    for (int closing; search_from_self(self, &search, false) != NO_CYCLE;) {
        if (!rank || (closing = search_from_self(self, &below, true)) == NO_CYCLE) {
            wake_higher_ranks(self, &search);
            return 0;
        }

        uint64_t closed = bells_used(self->member) ? closed_at(self, &below, closing) : 0;

        if (closed > since)
            search.repeated_after = below.repeated_after = since = closed;
        else if (confirm(self, &below, closing))
            return give_up(self, &below, closing);
    }
    ask_for_repeats(self, &search, since);
    return 0;
}

int
deadlock_check(void *context)
{
    struct bufmgr *self = context;
    struct slot *own = slot_at(self, self->member->slot);
    uint64_t since = word_load(&own->waiting_since);

    show_rank(self, since);
    word_add(&own->blockings, 1);
    return break_cycle(self, NULL, since);
}

int
deadlock_check_wish(struct bufmgr *self, struct wish *wish)
{
    uint64_t since = word_load(&wish->since);
    struct search search;

    show_rank(self, since);
    word_store(&wish->blockers, all_in_way_of(self, word_load(&wish->wanted), self->member->slot));
    barrier_full(); /* as marking itself blocked would be: the last to join a cycle sees all of it */
    if (word_load(&wish->repeated_at))
        return break_cycle(self, wish, since);
    search.own_wish = wish;
    if (ask_for_repeats(self, &search, since))
        bell_ring_at(self->member, 0);
    return 0;
}

bool
deadlock_winner_waits(const struct bufmgr *self)
{
    const struct slot *winner = slot_at(self, self->lost_to - 1);
    const struct wish *wishes = wishes_of(self, self->lost_to - 1);

    for (const struct wish *wish = wishes; wish < wishes + MAX_WISHES; wish++)
        if (word_load(&wish->wanted) && word_load(&wish->since) == self->winner_waits_since)
            return true;
    return word_load(&winner->wanted) && word_load(&winner->waiting_since) == self->winner_waits_since;
}

/*
 * The winner needs time to wake. A retry could be back before then with the pin, edit or upgrade that was in
 * its way, none of which queues behind it, and would lose the same deadlock hundreds of times over.
 */
void
deadlock_give_way(struct bufmgr *self)
{
    uint64_t deadline = clock_after_ms(GIVE_WAY_MS);
    unsigned rounds = 0;

    while (deadlock_winner_waits(self) && clock_now() < deadline)
        spin_delay(&rounds);
    self->lost_to = 0;
}
