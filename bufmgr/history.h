/*
 * history.h - how often a page is used, and the ghost that remembers it after the page has gone.
 *
 * Time is counted in misses, as a fraction of the pool: a TURNOVER is as many misses as there are buffers.
 * So no figure here depends on the pool's size, and none ages while everything is a hit.
 */
#ifndef BUFMGR_HISTORY_H
#define BUFMGR_HISTORY_H

#include "bufmgr/descriptor.h"

enum {
    TURNOVER = 1024,
    LONGEST_GAP = UINT16_MAX,
    MOST_REUSES = 7,
    GAPS_AVERAGED = 4,
    OVERDUE_GAPS = 4,
};

/* A private copy of a descriptor's struct usage. */
struct history {
    uint32_t last;   /* when it came in, or was last found to have been hit */
    uint32_t gap;    /* the moving average of the time between two uses */
    unsigned reuses; /* how many gaps are behind that */
    unsigned count;
    bool demoted;    /* and not used since */
    bool prefetched; /* and not yet found to have been hit */
};

enum {
    MARK_DEMOTED = MOST_REUSES + 1,
    MARK_PREFETCHED = MARK_DEMOTED << 1
};

static inline struct history
history_load(const struct usage *usage)
{
    unsigned marks = AO_char_load(&usage->marks);

    return (struct history){.last = AO_int_load(&usage->last),
                            .gap = AO_short_load(&usage->gap),
                            .reuses = marks & MOST_REUSES,
                            .count = AO_char_load(&usage->count),
                            .demoted = marks & MARK_DEMOTED,
                            .prefetched = marks & MARK_PREFETCHED};
}

static inline void
history_store(struct usage *usage, struct history history)
{
    AO_int_store(&usage->last, history.last);
    AO_short_store(&usage->gap, (uint16_t) min_u64(history.gap, LONGEST_GAP));
    AO_char_store(&usage->marks, (uint8_t) (history.reuses | (history.demoted ? MARK_DEMOTED : 0) |
                                            (history.prefetched ? MARK_PREFETCHED : 0)));
    AO_char_store(&usage->count, (uint8_t) history.count);
}

/*
 * Where a hand leaves the usage count: any more is a hit since then. It rises with the reuses, so that the
 * hits on a well used page store once between two visits.
 */
static inline unsigned
history_resting_count(struct history history)
{
    return (unsigned) min_u64(1 + history.reuses, MAX_USAGE - 1);
}

static inline bool
history_was_hit(struct history history)
{
    return history.count > history_resting_count(history);
}

/* Backends' clocks differ by what they have not yet reported, so `last` can lie a little ahead. */
static inline uint32_t
history_idle(struct history history, uint32_t now)
{
    uint32_t idle = now - history.last;

    return idle > INT32_MAX ? 0 : (uint32_t) min_u64(idle, LONGEST_GAP);
}

/* Read ahead of a use that has not come yet, and that still may. */
static inline bool
history_is_awaited(struct history history, uint32_t now)
{
    return history.count < history_resting_count(history) && history_idle(history, now) < TURNOVER;
}

/* The average, if the next gap were `gap`. */
static inline uint32_t
history_gap_with(struct history history, uint32_t gap)
{
    uint32_t earlier = (uint32_t) min_u64(history.reuses, GAPS_AVERAGED - 1);

    return (history.gap * earlier + gap) / (earlier + 1);
}

static inline struct history
history_after_reuse(struct history history, uint32_t now)
{
    struct history after = {.last = now,
                            .gap = history_gap_with(history, history_idle(history, now)),
                            .reuses = history.reuses + (history.reuses < MOST_REUSES)};

    after.count = history_resting_count(after);
    return after;
}

/*
 * How long we expect to wait for the page's next use: its usual gap, or as long as it has been idle if that
 * is longer. Once it has missed several turns its time is probably over, and the wait grows faster: that is
 * how a hot set that has moved on makes way. A few short gaps may be luck, so the fewer there are, the more
 * is added. A page that was never reused ranks behind all but the stalest of those that were.
 */
static inline uint32_t
history_expected_wait(struct history history, uint32_t now)
{
    /* Sixteenths: 1 + 2 / reuses. */
    static const uint8_t doubt[MOST_REUSES + 1] = {192, 48, 32, 27, 24, 22, 21, 20};
    uint32_t idle = history_idle(history, now);

    if (history_is_awaited(history, now))
        return 0;
    if (!history.reuses)
        return (1 + TURNOVER + idle) * doubt[0];

    uint32_t overdue = idle - (uint32_t) min_u64(idle, (uint64_t) OVERDUE_GAPS * history.gap);

    return (1 + (uint32_t) max_u64(history.gap, idle) + OVERDUE_GAPS * overdue) * doubt[history.reuses];
}

/* ---- Ghosts. One fits beside the head of a bucket; 0 is none. ---- */

enum {
    GHOST_CHECK_BITS = 10,
    GHOST_TIME_BITS = 11,
    GHOST_TIME_SHIFT = 4, /* so its time wraps after 32 turnovers, by when it has long been overwritten */
    GHOST_MANTISSA_BITS = 3,
};

union ghost {
    uint32_t word;
    struct {
        uint32_t check : GHOST_CHECK_BITS; /* tells its page from the bucket's others */
        uint32_t evicted : GHOST_TIME_BITS;
        uint32_t gap_mantissa : GHOST_MANTISSA_BITS; /* the average, had it been used as it was evicted */
        uint32_t gap_exponent : 4;                   /* never 15, so no ghost looks like BUCKET_LOCKED */
        uint32_t reuses : 3;
        uint32_t demoted : 1;
    };
};

static inline union ghost
ghost_of(struct history history, uint32_t check, uint32_t now)
{
    uint32_t one = 1 << GHOST_MANTISSA_BITS;
    uint32_t gap = history_gap_with(history, history_idle(history, now)) + one;
    unsigned exponent = 31 - GHOST_MANTISSA_BITS - (unsigned) __builtin_clz(gap);

    return (union ghost){.check = check & ((1 << GHOST_CHECK_BITS) - 1),
                         .evicted = (now >> GHOST_TIME_SHIFT) & ((1 << GHOST_TIME_BITS) - 1),
                         .gap_mantissa = (gap >> exponent) & ((1 << GHOST_MANTISSA_BITS) - 1),
                         .gap_exponent = exponent & 15,
                         .reuses = history.reuses & MOST_REUSES,
                         .demoted = history.demoted};
}

static inline uint32_t
ghost_age(union ghost ghost, uint32_t now)
{
    return (now - ((uint32_t) ghost.evicted << GHOST_TIME_SHIFT)) %
           (1 << (GHOST_TIME_BITS + GHOST_TIME_SHIFT));
}

/* The history of its page, which is wanted again. */
static inline struct history
ghost_revive(union ghost ghost, uint32_t now)
{
    uint32_t one = 1 << GHOST_MANTISSA_BITS;
    uint32_t gap = ((one + ghost.gap_mantissa) << ghost.gap_exponent) - one;
    struct history history = history_after_reuse(
        (struct history){.last = now - ghost_age(ghost, now), .reuses = ghost.reuses}, now);

    /* The average is linear, so the time before the eviction and the time since can be added apart. */
    history.gap += gap;
    return history;
}

#endif
