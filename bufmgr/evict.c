/* evict.c - finds a buffer to reuse. A backend only takes clean ones: it has the workers write the others. */
#include "bufmgr/evict.h"

#include "bufmgr/clean.h"
#include "shmem/spinlock.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BULK_RING_BYTES = 256 << 10,
    IO_PATIENCE_MS = 10,
    PLACES_TO_TRY_WRITING = 16,
    /* Pins move while we look, so one pass over a small pool can find each buffer pinned in its turn. */
    LOOKS_BEFORE_GIVING_UP = 4096,
};

/* What one pass over the pool came across. */
struct sweep {
    bool desperate; /* take any buffer, however much it is used, and wait for locks */
    uint64_t start; /* of a desperate pass, which keeps its own place: it must see every buffer */
    bool aged;
    aio_ref io;
    uint32_t dirty_count;
    buffer_id dirty[CLEAN_BATCH];
};

/* Under the header lock. The pins come first: once they are seen gone, nothing can change the rest. */
static bool
take_if_unused(struct bufmgr *self, buffer_id buffer, struct chain_place place)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (bufmgr_is_pinned(self, buffer))
        return false;

    AO_t state = word_load(&descriptor->state);

    if ((state & (BUFFER_DIRTY | BUFFER_IO)) || link_bucket(word_load(&descriptor->link)) != place.bucket)
        return false;
    member_count(self->member, COUNT_EVICTIONS, (state & BUFFER_VALID) != 0);
    descriptor_forget_page(descriptor);
    buftable_cut(&self->table, place, buffer);
    AO_store(&descriptor->usage, 0);
    word_set(&self->holder.stripe[buffer], self->holder.pin);
    return true;
}

static bool
claim(struct bufmgr *self, buffer_id buffer, bool wait)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    struct chain_place place = {.bucket = link_bucket(word_load(&descriptor->link))};
    bool linked = place.bucket != UINT32_MAX;
    bool taken = false;

    if (linked) {
        if (buftable_lock(&self->table, self->member, place.bucket, wait ? NO_DEADLINE : NO_WAITING) < 0)
            return false;
        place = buftable_find_place(&self->table, place.bucket, buffer);
    }
    if (spinlock_try(self->member, &descriptor->state)) {
        taken = take_if_unused(self, buffer, place);
        spinlock_release(&descriptor->state);
    }
    if (linked)
        buftable_unlock(&self->table, self->member, place.bucket);
    if (!taken && wait)
        spinlock_await_free(self->member, &descriptor->state);
    return taken;
}

static bool
claim_if_idle(struct bufmgr *self, buffer_id buffer, AO_t most_usage)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    return AO_load(&descriptor->usage) <= most_usage &&
           !(word_load(&descriptor->state) & (BUFFER_DIRTY | BUFFER_IO)) && !bufmgr_is_pinned(self, buffer) &&
           claim(self, buffer, false);
}

void
evict_note_spare(struct bufmgr *self, buffer_id buffer)
{
    if (self->spare_count < CLEAN_BATCH)
        self->spares[self->spare_count++] = buffer;
}

static bool
take_spare(struct bufmgr *self, buffer_id *buffer)
{
    while (self->spare_count > 0) {
        *buffer = self->spares[--self->spare_count];
        if (claim_if_idle(self, *buffer, 0))
            return true;
    }
    return false;
}

void
evict_wake_writer(const struct bufmgr *self)
{
    if (word_load(&self->clock->writer_wanted))
        return;
    word_publish(&self->clock->writer_wanted, true);
    wake_slot(self->member, member_writer_slot(self->member), wait_key_of(WAIT_WORK, 0));
}

static buffer_id
tick(struct bufmgr *self)
{
    AO_t hand = word_add(&self->clock->hand, 1) + 1;

    if (hand == word_load(&self->clock->wake_writer))
        evict_wake_writer(self);
    return (buffer_id) ((hand - 1) % self->buffers);
}

static bool
consider(struct bufmgr *self, struct sweep *sweep, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t usage = AO_load(&descriptor->usage);

    if (bufmgr_is_pinned(self, buffer))
        return false;
    if (usage > 0 && !sweep->desperate) {
        AO_store(&descriptor->usage, usage - 1);
        sweep->aged = true;
        return false;
    }

    AO_t state = word_load(&descriptor->state);

    if (state & BUFFER_IO)
        sweep->io = bufmgr_io_of(self, buffer);
    else if (!(state & BUFFER_DIRTY))
        return claim(self, buffer, sweep->desperate);
    else if (sweep->dirty_count < CLEAN_BATCH)
        sweep->dirty[sweep->dirty_count++] = buffer;
    /* So that I/O which has just ended is not taken for a pool that is all pinned. */
    sweep->aged |= (state & BUFFER_IO) && !sweep->io;
    return false;
}

/* Copying pages pushes the table out of the CPU's cache. The read that comes next hides these misses. */
static void
prefetch_next_victim(const struct bufmgr *self, buffer_id victim)
{
    if (victim + 4 >= self->buffers)
        return;

    /* Each step uses what the one after it fetched last time. */
    uint32_t near = link_bucket(AO_load(&bufmgr_descriptor(self, victim + 1)->link));
    uint32_t far = link_bucket(AO_load(&bufmgr_descriptor(self, victim + 2)->link));
    buffer_id first = near == UINT32_MAX ? NO_BUFFER : buftable_first(&self->table, near);

    if (first != NO_BUFFER)
        __builtin_prefetch(bufmgr_descriptor(self, first));
    if (far != UINT32_MAX)
        __builtin_prefetch(&self->table.buckets[far]);
    __builtin_prefetch(bufmgr_descriptor(self, victim + 4));
}

static bool
sweep_pool(struct bufmgr *self, struct sweep *sweep, buffer_id *buffer)
{
    bool taken = false;

    for (uint32_t step = 0; !taken && step < self->buffers; step++) {
        if (!sweep->desperate && sweep->dirty_count == CLEAN_BATCH)
            break;
        *buffer = sweep->desperate ? (buffer_id) ((sweep->start + step) % self->buffers) : tick(self);
        taken = consider(self, sweep, *buffer);
    }
    if (taken)
        prefetch_next_victim(self, *buffer);
    /* If we are about to have them written ourselves, the writer would only race us for them. */
    if (sweep->dirty_count > 0 && (taken || self->buffers > 4 * CLEAN_BATCH))
        evict_wake_writer(self);
    return taken;
}

/* Does what the pass calls for. 1: it found nothing but pins. */
static int
make_room(struct bufmgr *self, const struct sweep *sweep)
{
    if (sweep->dirty_count > 0) {
        for (uint32_t i = sweep->dirty_count; i-- > 0;)
            evict_note_spare(self, sweep->dirty[i]);
        return clean_buffers(self, sweep->desperate ? OP_CLEAN_AT_ANY_COST : OP_CLEAN, sweep->dirty,
                             sweep->dirty_count, NO_FILE);
    }
    if (sweep->aged)
        return 0;
    if (!sweep->io)
        return 1;

    int status = aio_wait(self->aio, sweep->io, clock_after_ms(IO_PATIENCE_MS));

    return status == -ETIMEDOUT ? 0 : status;
}

static int
take_from_pool(struct bufmgr *self, bool may_wait, buffer_id *buffer)
{
    uint32_t fruitless_left = 2 + LOOKS_BEFORE_GIVING_UP / self->buffers;
    bool desperate = false;
    uint64_t stride = max_u64(CLEAN_BATCH, self->buffers / PLACES_TO_TRY_WRITING);
    uint64_t unwritable = 0; /* buffers passed over, in the hope that others can be written */

    for (uint32_t pass = 0; !take_spare(self, buffer); pass++) {
        struct sweep sweep;

        sweep.desperate = desperate || pass > MAX_USAGE + 1;
        sweep.start = word_load(&self->clock->hand) + unwritable;
        sweep.aged = false;
        sweep.io = 0;
        sweep.dirty_count = 0;
        if (sweep_pool(self, &sweep, buffer))
            return 0;
        if (!may_wait && (!sweep.aged || sweep.dirty_count == CLEAN_BATCH || pass > MAX_USAGE))
            return -ENOBUFS;

        int status = may_wait ? make_room(self, &sweep) : 0;

        if (status == -ESHUTDOWN)
            return status;
        if (status < 0 && unwritable >= self->buffers)
            return fail(ENOBUFS, "no buffer can be freed, as no dirty page can be written: %s",
                        error_message());
        if (status == 1 && --fruitless_left == 0)
            return fail(ENOBUFS, "no buffer can be freed: all %u are pinned", self->buffers);
        if (status == 1 && fruitless_left % 32 == 1)
            sched_yield();
        unwritable += status < 0 && sweep.desperate ? stride : 0;
        desperate |= status != 0;
    }
    return 0;
}

int
bulk_ring_init(struct bulk_ring *ring, const struct bufmgr *self, uint32_t lookahead)
{
    *ring = (struct bulk_ring){
        .least = (uint32_t) min_u64(BULK_RING_BYTES >> self->page_shift, self->buffers / 8)};
    ring->capacity = ring->least + lookahead + 1;
    ring->buffers = malloc(ring->capacity * sizeof *ring->buffers);
    return ring->buffers ? 0 : fail_os(ENOMEM, "cannot open a stream");
}

void
bulk_ring_free(struct bulk_ring *ring)
{
    free(ring->buffers);
}

/* A scan that edits its pages pays for writing them, rather than fill the pool with them. */
static void
clean_ring(struct bufmgr *self, const struct bulk_ring *ring)
{
    buffer_id dirty[CLEAN_BATCH];
    uint32_t count = 0;

    for (uint32_t i = 0; i < ring->count && count < CLEAN_BATCH; i++) {
        buffer_id buffer = ring->buffers[(ring->oldest + i) % ring->capacity];

        if ((word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_DIRTY) &&
            !bufmgr_is_pinned(self, buffer))
            dirty[count++] = buffer;
    }
    /* If that fails, the pages drop out of the ring, and the next flush reports why. */
    if (count > 0)
        clean_buffers(self, OP_CLEAN, dirty, count, NO_FILE);
}

static bool
take_from_ring(struct bufmgr *self, struct bulk_ring *ring, buffer_id *buffer)
{
    if (ring->count < ring->least)
        return false;
    *buffer = ring->buffers[ring->oldest];

    const struct descriptor *descriptor = bufmgr_descriptor(self, *buffer);

    if (bufmgr_is_pinned(self, *buffer) && ring->count < ring->capacity)
        return false;
    if ((word_load(&descriptor->state) & BUFFER_DIRTY) && AO_load(&descriptor->usage) <= 1)
        clean_ring(self, ring);
    ring->oldest = (ring->oldest + 1) % ring->capacity;
    ring->count--;
    return claim_if_idle(self, *buffer, 1);
}

int
evict_take(struct bufmgr *self, struct bulk_ring *ring, bool may_wait, buffer_id *buffer)
{
    int status = ring && take_from_ring(self, ring, buffer) ? 0 : take_from_pool(self, may_wait, buffer);

    if (status == 0 && ring)
        ring->buffers[(ring->oldest + ring->count++) % ring->capacity] = *buffer;
    return status;
}
