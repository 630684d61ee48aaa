/* policy.c - promotes and demotes pages, and steers the size of probation. */
#include "bufmgr/bufmgr.h"
#include "bufmgr/history.h"

enum {
    SAMPLE = 8,
    THOROUGH_SAMPLE = 128,
    /* A ghost shows what a little more room would have saved, if its kind has lost less than this since. */
    MARGIN = TURNOVER / 8,
    SCAN_MISSES = 16,
    SCANS_AT_ONCE = 4,
    BURST_MISSES = RECENT_MISSES / 2,
    BURST_HITS_PER_MISS = 64,
    MOST_ROOM_FOR_WRITER = 4096,
    WHOLE = 1 << 16,
    SHARES_AVERAGED = 64,
};

static struct usage *
usage_of(const struct bufmgr *self, buffer_id buffer)
{
    return &bufmgr_descriptor(self, buffer)->usage;
}

static bool
is_empty(const struct bufmgr *self, buffer_id buffer)
{
    return !AO_load(&bufmgr_descriptor(self, buffer)->tag);
}

static void
average_in(uint32_t *share, bool event)
{
    *share = (*share * (SHARES_AVERAGED - 1) + (event ? WHOLE : 0)) / SHARES_AVERAGED;
}

bool
policy_is_idle(const struct bufmgr *self, buffer_id buffer)
{
    return !history_was_hit(history_load(usage_of(self, buffer)));
}

uint32_t
policy_heat(const struct bufmgr *self, buffer_id buffer)
{
    struct history history = history_load(usage_of(self, buffer));
    uint32_t now = hands_time(self);

    if (history_was_hit(history))
        history = history_after_reuse(history, now);
    /* A page that is awaited is kept for now, but has shown nothing yet. */
    history.count = history_resting_count(history);
    return is_empty(self, buffer) ? 0 : UINT32_MAX - history_expected_wait(history, now);
}

/* ---- Protected pages ---- */

struct candidate {
    buffer_id buffer;
    uint32_t wait;
    bool unproven; /* never reused, and not awaited */
};

/* Takes note of its hits, and keeps the two weakest in order. */
static ALWAYS_INLINE void
weigh(const struct bufmgr *self, buffer_id buffer, uint32_t now, struct candidate weakest[2])
{
    struct history history = history_load(usage_of(self, buffer));

    if (history_was_hit(history)) {
        history = history_after_reuse(history, now);
        history_store(usage_of(self, buffer), history);
    }

    uint32_t wait = is_empty(self, buffer) ? UINT32_MAX : history_expected_wait(history, now);
    struct candidate candidate = {buffer, wait, !history.reuses && wait > 0};

    if (buffer == weakest[0].buffer)
        return;
    if (wait > weakest[0].wait || weakest[0].buffer == NO_BUFFER) {
        weakest[1] = weakest[0];
        weakest[0] = candidate;
    } else if (wait > weakest[1].wait || weakest[1].buffer == NO_BUFFER) {
        weakest[1] = candidate;
    }
}

/*
 * The weakest of the next few, and of the two that were weakest before. Neighbours often came in together,
 * and can all be hot. So a demotion that no better page has earned is `thorough`: it goes on to an unproven
 * page.
 */
static struct candidate
find_weakest(struct bufmgr *self, bool thorough)
{
    struct candidate weakest[2] = {{.buffer = NO_BUFFER}, {.buffer = NO_BUFFER}};
    uint32_t now = hands_time(self);
    buffer_id buffer;

    if (hands_probation_size(self) == self->buffers)
        return weakest[0];
    for (int i = 2; i-- > 0;)
        if ((buffer = self->policy.weakest[i] - 1) < self->buffers && hands_is_protected(self, buffer))
            weigh(self, buffer, now, weakest);
    for (uint32_t seen = 0; (thorough ? seen < THOROUGH_SAMPLE && !weakest[0].unproven : seen < SAMPLE) &&
                            (buffer = hands_next_protected(self)) != NO_BUFFER;
         seen++)
        weigh(self, buffer, now, weakest);
    for (int i = 0; i < 2; i++)
        self->policy.weakest[i] = weakest[i].buffer + 1;
    return weakest[0];
}

static buffer_id
demote(struct bufmgr *self, buffer_id buffer)
{
    if (buffer != NO_BUFFER) {
        AO_char_store(&usage_of(self, buffer)->marks,
                      AO_char_load(&usage_of(self, buffer)->marks) | MARK_DEMOTED);
        hands_set_protected(self, buffer, false);
    }
    return buffer;
}

buffer_id
policy_demote_one(struct bufmgr *self)
{
    return demote(self, find_weakest(self, true).buffer);
}

/* ---- The size of probation ---- */

bool
policy_is_scanning(const struct bufmgr *self)
{
    return self->policy.in_sequence >= SCAN_MISSES;
}

void
policy_note_dirty_victim(struct bufmgr *self)
{
    self->policy.writing_until = (hands_time(self) + TURNOVER) | 1;
}

/* Dirty victims need room, to be written in batches and ahead of the hand. */
static uint32_t
least_size(const struct bufmgr *self)
{
    uint32_t least = hands_probation_least(self);

    if (!self->policy.writing_until)
        return least;
    return (uint32_t) max_u64(max_u64(least, min_u64(self->buffers / 4, CLEAN_BATCH)),
                              min_u64(self->buffers / 8, MOST_ROOM_FOR_WRITER));
}

/* The target may be large from what ran before. A scan has no use for it, and would flush all that is there.
 */
static uint32_t
wanted_size(const struct bufmgr *self)
{
    return (uint32_t) max_u64(least_size(self), policy_is_scanning(self) ? 0 : hands_probation_target(self));
}

void
policy_balance(struct bufmgr *self)
{
    uint32_t size = hands_probation_size(self);

    if (self->policy.writing_until && self->policy.writing_until - hands_time(self) > INT32_MAX)
        self->policy.writing_until = 0;
    if (size < wanted_size(self))
        demote(self, find_weakest(self, size < least_size(self)).buffer);
}

/*
 * Each kind of victim is judged over the same number of its own evictions, so that the two rates compare.
 * A page that has come back many times without being protected belongs to a loop, which more room for new
 * pages would not help. When many new pages are being reused the working set is moving, and we hurry.
 */
static void
steer(struct bufmgr *self, union ghost ghost, uint32_t now)
{
    const struct policy *policy = &self->policy;
    uint64_t share = ghost.demoted ? policy->demoted_share : WHOLE - policy->demoted_share;
    uint64_t reused = ghost.reuses ? 0 : policy->reused_share;

    if (ghost_age(ghost, now) * share >= (uint64_t) MARGIN * WHOLE)
        return;
    if (ghost.demoted)
        self->share.bias--;
    else if (ghost.reuses < MOST_REUSES)
        self->share.bias += 1 + (int32_t) (16 * reused * reused / WHOLE / WHOLE);
}

/* ---- Pages on probation ---- */

/* A page must be clearly better than the one that it displaces, or those of a loop would keep changing
 * places. */
static bool
earns_protection(struct bufmgr *self, struct history history, uint32_t now)
{
    if (hands_probation_size(self) > wanted_size(self))
        return true;

    struct candidate weakest = find_weakest(self, false);
    uint32_t wait = history_expected_wait(history, now);

    return wait + wait / 4 < weakest.wait && demote(self, weakest.buffer) != NO_BUFFER;
}

enum verdict
policy_review(struct bufmgr *self, buffer_id buffer)
{
    struct history history = history_load(usage_of(self, buffer));
    uint32_t now = hands_time(self);
    bool hit = history_was_hit(history);

    if (is_empty(self, buffer))
        return VERDICT_EVICT;
    if (hands_seeks_empty_buffers(self))
        return VERDICT_KEEP;
    if (history_is_awaited(history, now))
        return VERDICT_AWAITED;
    /* Those hits may all belong to its first use, whose time we do not know. */
    if (hit && history.prefetched) {
        history.prefetched = false;
        history.count = history_resting_count(history);
        history_store(usage_of(self, buffer), history);
        return VERDICT_KEEP;
    }
    /* An append's last page is still in its first use. The hand meets it early when it passes dirty pages. */
    if (hit && !history.reuses && policy_is_scanning(self) &&
        history_idle(history, now) <= divide_up(TURNOVER, self->buffers))
        return VERDICT_KEEP;
    if (!history.reuses && !history.demoted)
        average_in(&self->policy.reused_share, hit);
    if (hit) {
        history = history_after_reuse(history, now);
        history_store(usage_of(self, buffer), history);
        hands_set_protected(self, buffer, earns_protection(self, history, now));
        return VERDICT_KEEP;
    }
    if (policy_is_scanning(self) && history.reuses && !history.demoted &&
        hands_probation_size(self) > least_size(self)) {
        hands_set_protected(self, buffer, true);
        return VERDICT_KEEP;
    }
    return VERDICT_EVICT;
}

buffer_id
policy_own_victim(struct bufmgr *self)
{
    struct policy *policy = &self->policy;
    uint64_t commits = AO_load(&self->member->counters[COUNT_COMMITS]);
    bool only_reads = commits == policy->commits;

    policy->commits = commits;
    for (uint32_t back = RECENT_MISSES; only_reads && back > 0; back--) {
        const struct recent_miss *miss = &policy->recent[(policy->misses - back) % RECENT_MISSES];
        const struct descriptor *descriptor = bufmgr_descriptor(self, miss->buffer);

        if (miss->tag && AO_load(&descriptor->tag) == miss->tag &&
            !(AO_load(&descriptor->state) & (BUFFER_DIRTY | BUFFER_IO)) &&
            !hands_is_protected(self, miss->buffer) && policy_is_idle(self, miss->buffer) &&
            !history_is_awaited(history_load(&descriptor->usage), hands_time(self)) &&
            !bufmgr_is_pinned(self, miss->buffer))
            return miss->buffer;
    }
    return NO_BUFFER;
}

/* ---- Coming and going ---- */

static uint32_t
ghost_check(const struct bufmgr *self, page_tag tag)
{
    return buftable_spare_hash(&self->table, tag, GHOST_CHECK_BITS);
}

void
policy_note_eviction(struct bufmgr *self, buffer_id buffer, page_tag tag, uint32_t *ghost)
{
    struct history history = history_load(usage_of(self, buffer));

    self->policy.took_empty = !tag;
    if (tag) {
        average_in(&self->policy.demoted_share, history.demoted);
        *ghost = ghost_of(history, ghost_check(self, tag), hands_time(self)).word;
    }
    history_store(usage_of(self, buffer), (struct history){0});
}

uint32_t
policy_take_ghost(const struct bufmgr *self, page_tag tag, uint32_t *ghost)
{
    union ghost found = {*ghost};

    if (found.check != ghost_check(self, tag))
        return 0;
    *ghost = 0;
    return found.word;
}

static void
forget_hits(const struct bufmgr *self, buffer_id buffer, page_tag tag)
{
    if (buffer >= self->buffers || AO_load(&bufmgr_descriptor(self, buffer)->tag) != tag)
        return;

    struct history history = history_load(usage_of(self, buffer));

    if (history_was_hit(history))
        AO_char_store(&usage_of(self, buffer)->count, (uint8_t) history_resting_count(history));
}

/*
 * Whoever reads or writes a page piece by piece hits it many times, in what is one use. That use is over once
 * the next page is wanted. True if this page is such a next one. The page before a file's last may have been
 * brought in by another backend, as appenders take turns.
 */
static bool
end_use_of_previous(const struct bufmgr *self, page_tag tag, enum arrival arrival)
{
    const struct policy *policy = &self->policy;
    buffer_id previous = arrival == ARRIVAL_LAST_PAGE ? buftable_lookup(&self->table, tag - 1) : NO_BUFFER;

    for (uint32_t back = 1; previous == NO_BUFFER && back <= SCANS_AT_ONCE; back++)
        if (policy->recent[(policy->misses - back) % RECENT_MISSES].tag == tag - 1)
            previous = policy->recent[(policy->misses - back) % RECENT_MISSES].buffer;
    forget_hits(self, previous, tag - 1);
    return previous != NO_BUFFER;
}

/*
 * Other bursts, such as a read and then an update, are taken to be over a few misses later. But misses can be
 * far apart: if we have had many hits meanwhile, those on the page count.
 */
static void
end_old_bursts(struct bufmgr *self, struct recent_miss miss)
{
    struct policy *policy = &self->policy;
    uint32_t span = (uint32_t) min_u64(hands_probation_size(self) / 8, BURST_MISSES);

    while (policy->misses - policy->settled > span) {
        const struct recent_miss *old = &policy->recent[policy->settled++ % RECENT_MISSES];

        if (miss.hits != old->hits && miss.hits - old->hits < BURST_HITS_PER_MISS * (span + 1))
            forget_hits(self, old->buffer, old->tag);
    }
    policy->recent[policy->misses++ % RECENT_MISSES] = miss;
}

void
policy_admit(struct bufmgr *self, buffer_id buffer, page_tag tag, uint32_t taken_ghost, enum arrival arrival)
{
    struct policy *policy = &self->policy;
    uint32_t now = hands_time(self);
    struct history history = {.last = now, .count = 1};
    bool protected = false;

    if (arrival != ARRIVAL_BULK) {
        union ghost ghost = {taken_ghost};
        uint32_t hits = (uint32_t) AO_load(&self->member->counters[COUNT_HITS]);

        hands_count_miss(self);
        policy->in_sequence = end_use_of_previous(self, tag, arrival) && !ghost.word
                                  ? policy->in_sequence + !policy_is_scanning(self)
                                  : 0;
        end_old_bursts(self, (struct recent_miss){tag, buffer, hits});
        if (ghost.word) {
            steer(self, ghost, now);
            history = ghost_revive(ghost, now);
            protected = earns_protection(self, history, now);
        } else {
            /* While the pool fills there is nobody to displace. */
            protected = policy->took_empty && hands_probation_size(self) > hands_probation_target(self);
        }
    }
    history.count--;
    history.prefetched = policy->prefetching;
    history_store(usage_of(self, buffer), history);
    hands_set_protected(self, buffer, protected);
}

/* A page that had been reused gets the one reuse that gives it that heat. It displaces nobody. */
void
policy_restore(struct bufmgr *self, buffer_id buffer, uint32_t heat)
{
    uint32_t now = hands_time(self);
    uint32_t wait = UINT32_MAX - heat;
    struct history history = {.last = now, .count = 1};

    if (wait < history_expected_wait(history, now)) {
        history = history_after_reuse(history, now);
        history.gap = (uint32_t) max_u64(wait / history_expected_wait(history, now), 1) - 1;
    }
    history_store(usage_of(self, buffer), history);
    hands_set_protected(self, buffer,
                        history.reuses && hands_probation_size(self) > hands_probation_target(self));
}
