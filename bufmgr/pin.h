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
    return holder_has(self->holder, buffer, HOLDS_PIN);
}

/* One more pin, of a buffer whose tag the caller has confirmed or will. */
int pin_buffer(struct bufmgr *self, buffer_id buffer);

/* Its lock has been given up first. */
static inline void
pin_release(struct bufmgr *self, buffer_id buffer)
{
    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    if (!repeat)
        footprint_unpin(self, buffer, HOLDS_PIN);
    else if (--repeat->pins == 0 && !repeat->kept)
        repeats_remove(&self->repeats, repeat);
}

/* ---- The hit: a first pin of a valid page, and its lock, in one atomic write ---- */

struct hit {
    const struct bufmgr *bufmgr;
    const struct pp_file *file;
    pp_block block;
    buffer_id buffer;
    struct descriptor *descriptor;
};

/*
 * Finds the block's buffer and pins it, and in PP_SHARED sets the share bit too. False if it has none, or if
 * this backend pins it already. In PP_EXCLUSIVE the barrier is left to the swap of the lock word, which must
 * follow.
 */
static ALWAYS_INLINE bool
hit_pin(struct hit *hit, unsigned mode)
{
    const struct bufmgr *self = hit->bufmgr;

    if (unlikely(hit->block >> BLOCK_BITS) ||
        unlikely(!(hit->descriptor =
                       buftable_find(&self->table, hit->file->first_tag | hit->block, &hit->buffer))))
        return false;

    AO_t *word = holder_word(self->holder, hit->buffer);
    AO_t bits = holder_bits(hit->buffer, mode == PP_SHARED ? HOLDS_BOTH : HOLDS_PIN);
    AO_t others = AO_load(word);

    if (unlikely(others & bits))
        return false;
    __builtin_prefetch(bufmgr_page(self, hit->buffer));
    ++*footprint_region_of(self, hit->buffer);
    if (mode == PP_EXCLUSIVE)
        word_store(word, others | bits);
    else
        word_set(word, bits);
    return true;
}

/* The claim comes first: if it is gone by now, so is whatever it was going to drop. */
static ALWAYS_INLINE bool
hit_confirm(const struct hit *hit, bool share)
{
    const struct bufmgr *self = hit->bufmgr;
    const struct file_entry *entry = hit->file->entry;

    return likely(!(word_load(&entry->operation) & (HOLD_PINS | HOLD_ONE_BUFFER))) &&
           likely(pattern_fits(&self->usual_state, &hit->descriptor->state)) &&
           likely(word_load(&hit->descriptor->tag) == (hit->file->first_tag | hit->block)) &&
           likely(word_load(&entry->bytes) > hit->block << self->page_shift) &&
           likely(!share || pattern_fits(&self->usual_lock, &hit->descriptor->lock.word));
}

/* Joins the page's visitors and readers, in case that was all that was amiss. If not: unpins, and NO_BUFFER.
 */
buffer_id hit_confirm_as_newcomer(const struct pp_file *file, pp_block block, buffer_id buffer, bool share);

static ALWAYS_INLINE void
hit_count(const struct hit *hit, AO_t most_usage)
{
    descriptor_count_use(hit->descriptor, most_usage);
    AO_store(hit->bufmgr->hits, AO_load(hit->bufmgr->hits) + 1);
}

/* With `share` it takes the shared lock too. Anything out of the ordinary gives NO_BUFFER, for pin_block().
 */
static ALWAYS_INLINE buffer_id
pin_cached(struct bufmgr *self, const struct pp_file *file, pp_block block, bool share, AO_t most_usage)
{
    struct hit hit = {.bufmgr = self, file, block};

    if (unlikely(!hit_pin(&hit, share ? PP_SHARED : 0)) ||
        (unlikely(!hit_confirm(&hit, share)) &&
         hit_confirm_as_newcomer(file, block, hit.buffer, share) == NO_BUFFER))
        return NO_BUFFER;
    hit_count(&hit, most_usage);
    return hit.buffer;
}

#endif
