/*
 * footprint.h - what each process shows of its holdings, for those who would otherwise have to search or
 * guess.
 *
 * The descriptors are divided into regions, and a backend counts its pins in each: up before it sets a bit,
 * and down after it has cleared one. Every content lock and edit is held through a pin. So clearing up after
 * a backend takes a look at the regions in which it holds something, and not at the pool.
 *
 * Only the slot's process writes any of this, and after its death its reclaimer.
 */
#ifndef BUFMGR_FOOTPRINT_H
#define BUFMGR_FOOTPRINT_H

#include "bufmgr/bufmgr.h"

enum {
    REGION_BUFFERS = 512
};

struct footprint {
    alignas(CACHE_LINE) AO_t header; /* the buffer whose header lock it last went for */
    /* A count of its changes, above the file + 1 whose pages the present call pins and will release; or 0. */
    AO_t passing;
};

void footprint_layout(struct bufmgr *self, struct layout *layout);
uint32_t *footprint_region_pins(const struct bufmgr *self, uint32_t slot);

/* The first descriptor from `first` on that the slot pins, or NO_BUFFER. Its process is dead, or is the
 * caller. */
buffer_id footprint_next_pin(const struct bufmgr *self, uint32_t slot, buffer_id first);
/* Frees its header lock, and forgets the rest. Comes after its pins have gone. */
void footprint_reclaim(const struct bufmgr *self, uint32_t slot);

/* Does any backend pin the buffer other than in passing? */
bool footprint_has_lasting_pin(const struct bufmgr *self, buffer_id buffer, file_id file);

/* Does any backend pin it, even one that is not among its visitors yet? */
bool footprint_has_pin(const struct bufmgr *self, buffer_id buffer);

static inline uint32_t *
footprint_region_of(const struct bufmgr *self, buffer_id buffer)
{
    return &self->region_pins[buffer / REGION_BUFFERS];
}

static inline void
footprint_visit(const struct bufmgr *self, buffer_id buffer)
{
    AO_t *state = &bufmgr_descriptor(self, buffer)->state;

    if (~word_load(state) & bufmgr_visitor_bits(self))
        word_set(state, bufmgr_visitor_bits(self));
}

/* Sets the pin bit and joins the buffer's visitors, with a full barrier. */
static inline void
footprint_pin(const struct bufmgr *self, buffer_id buffer)
{
    ++*footprint_region_of(self, buffer);
    holder_take(self->holder, buffer, HOLDS_PIN);
    footprint_visit(self, buffer);
}

static inline void
footprint_unpin(const struct bufmgr *self, buffer_id buffer, unsigned kinds)
{
    struct lwlock *lock = &bufmgr_descriptor(self, buffer)->lock;
    uint32_t *region = footprint_region_of(self, buffer);

    holder_leave(self->holder, buffer, kinds);
    --*region;
    lwlock_note_leaving(self->member, lock, buffer, kinds);
}

/* Comes before each try for a header lock. */
static inline void
footprint_note_header(const struct bufmgr *self, buffer_id buffer)
{
    word_store(&self->footprints[self->member->slot].header, buffer);
}

/* `file` is NO_FILE to end it. Returns the file that it was before. */
static inline file_id
footprint_pass_through(const struct bufmgr *self, file_id file)
{
    AO_t *passing = &self->footprints[self->member->slot].passing;
    AO_t before = AO_load(passing);

    word_store(passing, ((before >> 32) + 1) << 32 | (uint32_t) (file + 1));
    return (file_id) before - 1;
}

#endif
