/*
 * evict.c - finds a buffer to reuse. A backend only takes clean ones: it has the workers write the others.
 *
 * A miss waits for a stalled file (storage/stall.h) only if that is its own file, or if the pool holds
 * nothing else that it could take.
 */
#include "bufmgr/evict.h"

#include "bufmgr/clean.h"
#include "bufmgr/footprint.h"
#include "shmem/spinlock.h"
#include "storage/stall.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BULK_RING_BYTES = 256 << 10,
    IO_PATIENCE_MS = 10,
    PLACES_TO_TRY_WRITING = 16,
    /*
     * Other backends move their pins while we look. One pass over a small pool can so find each buffer
     * pinned, though they never all were at once. We believe it only after looking at this many.
     */
    LOOKS_BEFORE_GIVING_UP = 4096,
    SAMPLED_BUFFERS = 64
};

/* Which buffers a pass leaves alone while some worker is stuck. */
enum shunned {
    SHUN_NONE,
    SHUN_STALLED, /* those that only I/O on another file, which is stalled, could free */
    SHUN_OTHERS   /* all that are not the wanted file's */
};

/* One pass over the pool. */
struct sweep {
    file_id wanted; /* the file that the buffer is for */
    enum shunned shunned;
    bool desperate; /* take any buffer, however much it is used, and wait for locks */
    /* A desperate pass must see every buffer. Others move the clock hand too, so it counts from here. */
    uint64_t start;

    /* What it came across. */
    bool aged; /* a buffer that the next pass may be able to take */
    bool passed_over;
    aio_ref io;
    uint32_t dirty_count;
    buffer_id dirty[CLEAN_BATCH];
};

/*
 * Under the header lock. A backend that has the buffer pinned may dirty it and then let go, so we look at the
 * pins before the state. One that pins it after that look waits for the header lock, and finds the tag gone.
 */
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
    footprint_pin(self, buffer);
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
    footprint_note_header(self, buffer);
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
is_stalled_for(const struct bufmgr *self, buffer_id buffer, file_id wanted)
{
    file_id file = clean_file_of(self, buffer);

    return file != wanted && file != NO_FILE &&
           (word_load(&bufmgr_descriptor(self, buffer)->state) & (BUFFER_DIRTY | BUFFER_IO)) &&
           stall_has_file(self->storage, file);
}

static bool
is_shunned(const struct bufmgr *self, const struct sweep *sweep, buffer_id buffer)
{
    return sweep->shunned == SHUN_OTHERS ? clean_file_of(self, buffer) != sweep->wanted
                                         : is_stalled_for(self, buffer, sweep->wanted);
}

/*
 * The writers of a file that hangs would turn every buffer into a dirty page that nobody can free. So once
 * half of the pool is theirs, going by a sample, they have to make do with their own buffers.
 */
static enum shunned
choose_shunned(const struct bufmgr *self, file_id wanted)
{
    if (likely(!stall_any(self->storage)))
        return SHUN_NONE;
    if (!stall_has_file(self->storage, wanted))
        return SHUN_STALLED;

    uint32_t dirty = 0;

    for (uint64_t i = 0; i < SAMPLED_BUFFERS; i++) {
        buffer_id buffer = (buffer_id) (i * self->buffers / SAMPLED_BUFFERS);

        dirty += (word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_DIRTY) &&
                 clean_file_of(self, buffer) == wanted;
    }
    return dirty > SAMPLED_BUFFERS / 2 ? SHUN_OTHERS : SHUN_STALLED;
}

static bool
consider(struct bufmgr *self, struct sweep *sweep, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t usage = AO_load(&descriptor->usage);

    if (bufmgr_is_pinned(self, buffer))
        return false;
    if (unlikely(sweep->shunned != SHUN_NONE) && is_shunned(self, sweep, buffer)) {
        sweep->passed_over = true;
        return false;
    }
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
    /* The I/O may have ended between our two looks. The pool is not all pinned then: ask for another pass. */
    sweep->aged |= (state & BUFFER_IO) && !sweep->io;
    return false;
}

/*
 * Copying pages pushes the buffer table out of the CPU's cache, so cutting a victim from its chain would wait
 * for memory three times. We ask for those lines now, and they arrive during the read that follows.
 */
static void
prefetch_next_victim(const struct bufmgr *self, buffer_id victim)
{
    if (victim + 4 >= self->buffers)
        return;

    /*
     * Each address depends on the line before it, so the work is spread over successive calls: the descriptor
     * of the fourth buffer from here, the bucket of the second, and the head of the next one's chain.
     */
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
    /*
     * Dirty victims mean that the background writer is behind. But if we found no buffer we are about to have
     * these written ourselves, and in a small pool it would have nothing to do but race us for them.
     */
    if (sweep->dirty_count > 0 && (taken || self->buffers > 4 * CLEAN_BATCH))
        evict_wake_writer(self);
    return taken;
}

enum {
    NOTHING_TO_WAIT_FOR = 1
};

/* After a pass that took no buffer: writes, or waits for, what that came across. */
static int
make_room(struct bufmgr *self, const struct sweep *sweep)
{
    if (sweep->dirty_count > 0) {
        for (uint32_t i = sweep->dirty_count; i-- > 0;)
            evict_note_spare(self, sweep->dirty[i]);
        return clean_buffers(self, sweep->desperate ? OP_CLEAN_AT_ANY_COST : OP_CLEAN, sweep->dirty,
                             sweep->dirty_count, sweep->wanted);
    }
    if (sweep->aged)
        return 0;
    if (!sweep->io)
        return NOTHING_TO_WAIT_FOR;

    int status = aio_wait_unless_interrupted(self->aio, sweep->io, clock_after_ms(IO_PATIENCE_MS));

    return status == -ETIMEDOUT ? 0 : status;
}

static int
take_from_pool(struct bufmgr *self, file_id wanted, bool may_wait, buffer_id *buffer)
{
    uint32_t fruitless_left = 2 + LOOKS_BEFORE_GIVING_UP / self->buffers;
    bool desperate = false;
    bool last_resort = false; /* the last pass found only buffers that it shunned */
    /* After a write has failed, the next pass starts further on, where there may be pages of another file. */
    uint64_t stride = max_u64(CLEAN_BATCH, self->buffers / PLACES_TO_TRY_WRITING);
    uint64_t unwritable = 0;

    for (uint32_t pass = 0; !take_spare(self, buffer); pass++) {
        struct sweep sweep; /* no initializer, which would clear the whole list at every miss */

        sweep.wanted = wanted;
        sweep.shunned = last_resort ? SHUN_NONE : choose_shunned(self, wanted);
        sweep.desperate = desperate || pass > MAX_USAGE + 1;
        sweep.start = word_load(&self->clock->hand) + unwritable;
        sweep.aged = sweep.passed_over = false;
        sweep.io = 0;
        sweep.dirty_count = 0;
        if (sweep_pool(self, &sweep, buffer))
            return 0;
        if (!may_wait && (!sweep.aged || sweep.dirty_count == CLEAN_BATCH || pass > MAX_USAGE))
            return -ENOBUFS;

        int status = may_wait ? make_room(self, &sweep) : 0;
        bool all_pinned = status == NOTHING_TO_WAIT_FOR && !sweep.passed_over;

        if (status == -ESHUTDOWN || status == -EINPROGRESS || status == -EINTR)
            return status == -EINTR ? wait_check_interrupt(self->member) : status;
        /* Before we give up, even the buffers that we shunned are worth a try. */
        last_resort = sweep.passed_over && (status == NOTHING_TO_WAIT_FOR || unwritable >= self->buffers);
        if (status < 0 && unwritable >= self->buffers && !last_resort)
            return fail(ENOBUFS, "no buffer can be freed, as no dirty page can be written: %s",
                        error_message());
        if (all_pinned && --fruitless_left == 0)
            return fail(ENOBUFS, "no buffer can be freed: all %u are pinned", self->buffers);
        if (all_pinned && fruitless_left % 32 == 1)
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
clean_ring(struct bufmgr *self, const struct bulk_ring *ring, file_id wanted)
{
    buffer_id dirty[CLEAN_BATCH];
    uint32_t count = 0;

    for (uint32_t i = 0; i < ring->count && count < CLEAN_BATCH; i++) {
        buffer_id buffer = ring->buffers[(ring->oldest + i) % ring->capacity];

        if ((word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_DIRTY) &&
            !bufmgr_is_pinned(self, buffer) && !is_stalled_for(self, buffer, wanted))
            dirty[count++] = buffer;
    }
    /* If that fails, the pages drop out of the ring, and the next flush reports why. */
    if (count > 0)
        clean_buffers(self, OP_CLEAN, dirty, count, wanted);
}

static bool
take_from_ring(struct bufmgr *self, struct bulk_ring *ring, file_id wanted, buffer_id *buffer)
{
    if (ring->count < ring->least)
        return false;
    *buffer = ring->buffers[ring->oldest];

    const struct descriptor *descriptor = bufmgr_descriptor(self, *buffer);

    if (bufmgr_is_pinned(self, *buffer) && ring->count < ring->capacity)
        return false;
    if ((word_load(&descriptor->state) & BUFFER_DIRTY) && AO_load(&descriptor->usage) <= 1)
        clean_ring(self, ring, wanted);
    ring->oldest = (ring->oldest + 1) % ring->capacity;
    ring->count--;
    return claim_if_idle(self, *buffer, 1);
}

int
evict_take(struct bufmgr *self, file_id wanted, struct bulk_ring *ring, bool may_wait, buffer_id *buffer)
{
    int status = ring && take_from_ring(self, ring, wanted, buffer)
                     ? 0
                     : take_from_pool(self, wanted, may_wait, buffer);

    if (status == 0 && ring)
        ring->buffers[(ring->oldest + ring->count++) % ring->capacity] = *buffer;
    return status;
}
