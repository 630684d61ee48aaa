/*
 * policy.h - which pages the pool keeps.
 *
 * A page starts on probation, and pages are evicted only from there, in turn. One that is reused, there or
 * soon after its eviction, is protected if it can be expected back sooner than the weakest of a sample of
 * protected pages, which is demoted in its place (history.h). So a scan never gets past probation, a loop
 * that does not fit keeps the part of it that does, and pages that have gone idle give way.
 *
 * Pages that come back just after their eviction steer the size of probation: up if they never left it, and
 * down if they had been demoted. Where only recency counts it takes most of the pool, which then acts as LRU.
 *
 * A hit only raises the usage count, and the hands make the history out of that. Nothing here takes a lock or
 * is needed for safety: evict.c decides whether a buffer can be taken.
 */
#ifndef BUFMGR_POLICY_H
#define BUFMGR_POLICY_H

#include "bufmgr/descriptor.h"

enum {
    RECENT_MISSES = 64 /* a power of two */
};

struct recent_miss {
    page_tag tag;
    buffer_id buffer;
    uint32_t hits; /* the backend's count, at the time */
};

/* A backend's own. */
struct policy {
    bool prefetching; /* what it pins is for later: that is no use of the page, which is kept until one comes
                       */
    bool took_empty;  /* its last victim held no page */
    buffer_id weakest[2];   /* + 1: of the protected pages that it has sampled */
    uint32_t in_sequence;   /* misses in a row that were each of a new page, which followed an earlier one */
    uint32_t writing_until; /* a turnover after it last met a dirty victim; or 0 */
    uint64_t commits;       /* its count, when it last found only dirty victims */
    /* Moving averages, in 65536ths. */
    uint32_t demoted_share;   /* of its victims */
    uint32_t reused_share;    /* of the new pages that its hand came to */
    uint32_t misses, settled; /* the recent misses are those between */
    struct recent_miss recent[RECENT_MISSES];
};

enum verdict {
    VERDICT_EVICT,
    VERDICT_KEEP,    /* for this lap at least */
    VERDICT_AWAITED, /* prefetched and not used yet: take another if there is one */
};

struct bufmgr;

/* Before each search for a victim: lets probation grow by a page, if it should. */
void policy_balance(struct bufmgr *self);
/* The hand has come to this buffer, on probation. */
enum verdict policy_review(struct bufmgr *self, buffer_id buffer);
/* Probation has nothing to give: moves a protected buffer there and returns it, or NO_BUFFER. */
buffer_id policy_demote_one(struct bufmgr *self);
/* Have its last misses all been of new pages, in sequence? */
bool policy_is_scanning(const struct bufmgr *self);
void policy_note_dirty_victim(struct bufmgr *self);
/*
 * The hand has found only dirty victims. Those who dirty pages wait for them to be written. A backend that
 * only reads gives up a clean page that it brought in lately, and has not hit. This returns that, or
 * NO_BUFFER.
 */
buffer_id policy_own_victim(struct bufmgr *self);
/*
 * We have taken the buffer from that page, which is 0 if there is none worth remembering. In both of these,
 * `ghost` is that of the page's bucket, whose lock we hold.
 */
void policy_note_eviction(struct bufmgr *self, buffer_id buffer, page_tag tag, uint32_t *ghost);
/* Returns it if it is this page's, for policy_admit(); or else 0. */
uint32_t policy_take_ghost(const struct bufmgr *self, page_tag tag, uint32_t *ghost);

enum arrival {
    ARRIVAL_PLAIN,
    ARRIVAL_LAST_PAGE, /* of its file, as in an append */
    ARRIVAL_BULK,
};

/* We have given the buffer to that page, and will count its first use next. */
void policy_admit(struct bufmgr *self, buffer_id buffer, page_tag tag, uint32_t taken_ghost,
                  enum arrival arrival);
/* The same for a page that an earlier pool held, with that policy_heat(). No use of it follows. */
void policy_restore(struct bufmgr *self, buffer_id buffer, uint32_t heat);

/* Has it had no hit since a hand last came by? */
bool policy_is_idle(const struct bufmgr *self, buffer_id buffer);
/* Ranks buffers: the higher, the sooner its page is expected to be used. 0 if empty. Any process may ask. */
uint32_t policy_heat(const struct bufmgr *self, buffer_id buffer);

#endif
