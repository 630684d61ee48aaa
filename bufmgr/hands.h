/*
 * hands.h - which buffers are protected and which on probation, and the hand that goes round each kind.
 *
 * One bit for each buffer says which it is, so there is no list that a death could leave half changed.
 * Everything else is advice: a wrong figure costs misses until it has corrected itself. A backend takes a
 * stretch of each hand's way at a time, and only then reports what it has done, so that a miss does not write
 * a line that every other miss writes too.
 *
 * A hand counts ticks, and stands at the buffer `tick % buffers`.
 */
#ifndef BUFMGR_HANDS_H
#define BUFMGR_HANDS_H

#include "bufmgr/descriptor.h"

/* Anyone's, under no lock. */
struct clock {
    AO_t hand;           /* goes round probation, and evicts */
    AO_t protected_hand; /* looks for pages to demote */
    AO_t time;           /* turnovers, with 32 bits after the point */
    AO_t protected;      /* how many are. It misses what the dead did not report, so each lap counts again. */
    AO_t bias;           /* signed: what probation should have beyond its first share of the pool */
    AO_t vacated;        /* buffers that were emptied since the last search for them */
    AO_t search_until;   /* the tick up to which the hand takes only empty buffers */

    alignas(CACHE_LINE) AO_t
        wake_writer; /* the tick at which the background writer wants to be woken, or 0 */
    AO_t writer_wanted;
};

/* The ticks that a backend has taken from a hand, and not yet visited. */
struct stretch {
    uint64_t next, end;
    buffer_id buffer; /* at `next` */
};

/* A backend's own. */
struct hands_share {
    struct stretch probation, protected;
    uint32_t batch; /* how many buffers its next stretch of probation may have, less one */
    /* Not yet reported. */
    uint64_t time;
    int32_t promotions, bias;
};

struct bufmgr;

void hands_layout(struct bufmgr *self, struct layout *layout);

/* Brings `buffers` up to date. It stays put between these calls, so that each search sees one size. */
void hands_follow_size(struct bufmgr *self);
/* For the launcher, which has just changed the size. */
void hands_note_resize(struct bufmgr *self, uint32_t before);

/* The next buffer on probation; or the next protected one. NO_BUFFER if a lap finds none. */
buffer_id hands_next_on_probation(struct bufmgr *self);
buffer_id hands_next_protected(struct bufmgr *self);
/* The buffers that the next calls for one on probation are likely to give. False if they are far off. */
bool hands_peek(const struct bufmgr *self, buffer_id *buffers, uint32_t count);
/* Is the hand passing over pages, because there are empty buffers ahead? */
bool hands_seeks_empty_buffers(const struct bufmgr *self);

bool hands_is_protected(const struct bufmgr *self, buffer_id buffer);
void hands_set_protected(struct bufmgr *self, buffer_id buffer, bool protected);
/* For a buffer whose page was dropped. Any process may call it. */
void hands_note_vacated(const struct bufmgr *self, buffer_id buffer);

/* Adds what this process has done to the shared figures. Taking a stretch does that too. */
void hands_report(struct bufmgr *self);

/* In the units of history.h. */
uint32_t hands_time(const struct bufmgr *self);
void hands_count_miss(struct bufmgr *self);

/* How many buffers probation has, should have, and must have. */
uint32_t hands_probation_size(const struct bufmgr *self);
uint32_t hands_probation_target(const struct bufmgr *self);
uint32_t hands_probation_least(const struct bufmgr *self);

/* The tick that follows the next `count` buffers on probation, a lap ahead at most. */
uint64_t hands_look_ahead(const struct bufmgr *self, uint64_t from, uint32_t count);
void hands_wake_writer(const struct bufmgr *self);

#endif
