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

/* Sets the pin bit, and maybe the share bit, with a full barrier. */
static inline void
footprint_pin(const struct bufmgr *self, buffer_id buffer, AO_t bits)
{
    self->region_pins[buffer >> self->region_shift]++;
    word_set(&self->holder.stripe[buffer], bits);
}

static inline void
footprint_unpin(const struct bufmgr *self, buffer_id buffer, AO_t bits)
{
    lwlock_let_go(self->member, &bufmgr_descriptor(self, buffer)->lock, &self->holder, buffer, bits);
    self->region_pins[buffer >> self->region_shift]--;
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
