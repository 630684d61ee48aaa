/*
 * pin.h - pins. A pinner sets its bit and then reads the descriptor and the file's claim. An evictor takes
 * the header lock, and a truncate the claim, and then reads the bits. One of the two sees the other.
 */
#ifndef BUFMGR_PIN_H
#define BUFMGR_PIN_H

#include "bufmgr/evict.h"
#include "bufmgr/footprint.h"
#include "bufmgr/open_file.h"

enum {
    PIN_OPTIONAL = 1 << 0, /* -ENOBUFS rather than wait for a buffer, -EAGAIN rather than for the file */
    PIN_PAST_END = 1 << 1, /* for a write that will move the end of the file */
};

/* Pins the block's buffer, giving it one if need be. The buffer may not be valid. `ring` may be NULL. */
int pin_block(struct pp_file *file, pp_block block, unsigned flags, struct bulk_ring *ring,
              buffer_id *buffer);

static inline bool
pin_is_held(const struct bufmgr *self, buffer_id buffer)
{
    return AO_load(&self->holder.stripe[buffer]) & self->holder.pin;
}

/* One more pin, of a buffer whose tag the caller has confirmed or will. */
int pin_buffer(struct bufmgr *self, buffer_id buffer);

/* Its lock has been given up first. */
static inline void
pin_release(struct bufmgr *self, buffer_id buffer)
{
    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    if (!repeat)
        footprint_unpin(self, buffer, self->holder.pin);
    else if (--repeat->pins == 0 && !repeat->kept)
        repeats_remove(&self->repeats, repeat);
}

/*
 * The hit: a first pin of a valid page, and with `share` its shared lock, in one atomic write. Anything out
 * of the ordinary gives NO_BUFFER, and is left to pin_block().
 */
static ALWAYS_INLINE buffer_id
pin_cached(struct bufmgr *self, const struct pp_file *file, pp_block block, bool share, AO_t most_usage)
{
    page_tag tag = file->first_tag | block;
    buffer_id buffer = likely(block >> BLOCK_BITS == 0) ? buftable_lookup(&self->table, tag) : NO_BUFFER;

    if (unlikely(buffer == NO_BUFFER || pin_is_held(self, buffer)))
        return NO_BUFFER;

    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t bits = share ? self->holder.pin | self->holder.share : self->holder.pin;

    __builtin_prefetch(bufmgr_page(self, buffer));
    footprint_pin(self, buffer, bits);
    /* The claim first: if it is gone by now, so is whatever it was going to drop. */
    if (unlikely((word_load(&file->entry->operation) & HOLD_PINS) ||
                 (word_load(&descriptor->state) & (BUFFER_VALID | OWNER_MASK)) != BUFFER_VALID ||
                 word_load(&descriptor->tag) != tag ||
                 block << self->page_shift >= word_load(&file->entry->bytes) ||
                 (share && !lwlock_is_free(&descriptor->lock)))) {
        footprint_unpin(self, buffer, bits);
        return NO_BUFFER;
    }
    descriptor_count_use(descriptor, most_usage);
    member_count(self->member, COUNT_HITS, 1);
    return buffer;
}

#endif
