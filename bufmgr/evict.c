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
    SAMPLED_BUFFERS = 64,
    /* After so many in a row on probation that cannot be taken, a protected page has to go. */
    MOST_BUSY_BUFFERS = 32,
    /* The first may only find out that pages were hit, and the second that they were prefetched. */
    POLITE_PASSES = 3,
    /* An append that outruns the disk waits for it, pass after pass, rather than take the hot pages. */
    PATIENT_PASSES = 256,
};

/* Which buffers a pass leaves alone while some worker is stuck. */
enum shunned {
    SHUN_NONE,
    SHUN_STALLED, /* those that only I/O on another file, which is stalled, could free */
    SHUN_OTHERS   /* all that are not the wanted file's */
};

/* One pass over probation; or, if it is desperate, over the pool. */
struct sweep {
    file_id wanted; /* the file that the buffer is for */
    enum shunned shunned;
    bool desperate; /* take any buffer, however much it is used, and wait for locks */
    /* A desperate pass must see every buffer. Others move the clock hand too, so it counts from here. */
    uint64_t start;
    bool writes_fail; /* an earlier pass's did, so a dirty page promises no buffer */

    /* What it came across. */
    bool aged; /* a buffer that the next pass may be able to take */
    bool passed_over;
    uint32_t busy; /* in a row: pinned, awaited, shunned or under I/O */
    aio_ref io;
    uint32_t dirty_count;
    buffer_id dirty[CLEAN_BATCH];
};

/*
 * Under the header lock. A backend that has the buffer pinned may dirty it and then let go, so we look at the
 * pins before the state. One that pins it after that look waits for the header lock, and finds the tag gone.
 */
static bool
take_if_unused(struct bufmgr *self, buffer_id buffer, struct chain_place place, page_tag *evicted)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (buffer >= word_load(&self->extent->limit) || bufmgr_is_pinned(self, buffer))
        return false;

    AO_t state = word_load(&descriptor->state);

    if ((state & (BUFFER_DIRTY | BUFFER_IO)) || link_bucket(word_load(&descriptor->link)) != place.bucket)
        return false;
    member_count(self->member, COUNT_EVICTIONS, (state & BUFFER_VALID) != 0);
    *evicted = state & BUFFER_VALID ? word_load(&descriptor->tag) : 0;
    descriptor_forget_page_and_holders(descriptor);
    buftable_cut(&self->table, place, buffer);
    footprint_pin(self, buffer);
    return true;
}

enum {
    CLAIM_WAIT = 1 << 0,   /* for locks */
    CLAIM_FORGET = 1 << 1, /* leave no ghost of its page */
};

static bool
claim(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    struct chain_place place = {.bucket = link_bucket(word_load(&descriptor->link))};
    struct bucket_hold hold = {.bucket = place.bucket};
    bool linked = place.bucket != UINT32_MAX;
    bool wait = flags & CLAIM_WAIT;
    bool taken = false;
    page_tag evicted = 0;

    if (linked) {
        if (buftable_lock(&self->table, self->member, &hold, wait) < 0)
            return false;
        place = buftable_find_place(&self->table, place.bucket, buffer);
    }
    footprint_note_header(self, buffer);
    if (spinlock_try(self->member, &descriptor->state)) {
        taken = take_if_unused(self, buffer, place, &evicted);
        spinlock_release(&descriptor->state);
    }
    if (taken)
        policy_note_eviction(self, buffer, flags & CLAIM_FORGET ? 0 : evicted, &hold.ghost);
    if (linked)
        buftable_unlock(&self->table, self->member, hold);
    if (!taken && wait)
        spinlock_await_free(self->member, &descriptor->state);
    return taken;
}

static bool
claim_if_ready(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    return buffer < self->buffers &&
           !(word_load(&bufmgr_descriptor(self, buffer)->state) & (BUFFER_DIRTY | BUFFER_IO)) &&
           !bufmgr_is_pinned(self, buffer) && claim(self, buffer, flags);
}

void
evict_note_spare(struct bufmgr *self, buffer_id buffer)
{
    if (self->spare_count < CLEAN_BATCH)
        self->spares[self->spare_count++] =
            (struct spare){buffer, word_load(&bufmgr_descriptor(self, buffer)->tag)};
}

static bool
take_spare(struct bufmgr *self, buffer_id *buffer)
{
    while (self->spare_count > 0) {
        struct spare spare = self->spares[--self->spare_count];

        *buffer = spare.buffer;
        if (word_load(&bufmgr_descriptor(self, *buffer)->tag) == spare.tag && policy_is_idle(self, *buffer) &&
            claim_if_ready(self, *buffer, 0))
            return true;
    }
    return false;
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

/* Takes a buffer that the policy has given up, or notes why it cannot be had. */
static bool
consider(struct bufmgr *self, struct sweep *sweep, buffer_id buffer)
{
    sweep->busy++;
    if (bufmgr_is_pinned(self, buffer))
        return false;
    if (unlikely(sweep->shunned != SHUN_NONE) && is_shunned(self, sweep, buffer)) {
        sweep->passed_over = true;
        return false;
    }

    AO_t state = word_load(&bufmgr_descriptor(self, buffer)->state);

    if (!(state & (BUFFER_DIRTY | BUFFER_IO)))
        return claim(self, buffer, sweep->desperate ? CLAIM_WAIT : 0);
    /* A dirty page will be ours once it is written. An append must wait for that, and not take hot pages. */
    if (state & BUFFER_DIRTY)
        sweep->busy = 0;
    if (state & BUFFER_IO)
        sweep->io = bufmgr_io_of(self, buffer);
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
prefetch_next_victims(const struct bufmgr *self)
{
    buffer_id next[3];

    if (!hands_peek(self, next, 3))
        return;

    /*
     * Each address depends on the line before it, so the work is spread over successive calls: the descriptor
     * of the third victim from here, the bucket of the second, and the head of the next one's chain.
     */
    uint32_t near = link_bucket(AO_load(&bufmgr_descriptor(self, next[0])->link));
    uint32_t far = link_bucket(AO_load(&bufmgr_descriptor(self, next[1])->link));
    buffer_id first = near == UINT32_MAX ? NO_BUFFER : buftable_first(&self->table, near);

    if (first != NO_BUFFER)
        __builtin_prefetch(bufmgr_descriptor(self, first));
    if (far != UINT32_MAX)
        __builtin_prefetch(&self->table.buckets[far]);
    __builtin_prefetch(bufmgr_descriptor(self, next[2]));
}

static bool
sweep_probation(struct bufmgr *self, struct sweep *sweep, buffer_id *buffer)
{
    uint32_t size = hands_probation_size(self);
    uint32_t most_busy = (uint32_t) min_u64(size, MOST_BUSY_BUFFERS);
    bool spare_awaited = true;

    /* One step more than a lap, in which to demote a page if the whole lap was busy. */
    for (uint32_t step = 0; step <= size && sweep->dirty_count < CLEAN_BATCH; step++) {
        enum verdict verdict = VERDICT_EVICT;

        if (sweep->busy >= most_busy) {
            sweep->busy = 0;
            *buffer = policy_demote_one(self);
            spare_awaited = *buffer != NO_BUFFER;
        } else if (step < size && (*buffer = hands_next_on_probation(self)) != NO_BUFFER) {
            verdict = policy_review(self, *buffer);
        } else {
            break;
        }
        if (verdict == VERDICT_KEEP)
            sweep->aged = true;
        else if (verdict == VERDICT_AWAITED && spare_awaited)
            sweep->busy++;
        else if (*buffer != NO_BUFFER && consider(self, sweep, *buffer))
            return true;
    }
    return false;
}

static bool
sweep_everything(struct bufmgr *self, struct sweep *sweep, buffer_id *buffer)
{
    for (uint32_t step = 0; step < self->buffers; step++) {
        *buffer = (buffer_id) ((sweep->start + step) % self->buffers);
        if (consider(self, sweep, *buffer))
            return true;
    }
    /* With no hope of those, a buffer that the pool is about to lose is better than none (extent.h). */
    if (!sweep->writes_fail && (sweep->dirty_count > 0 || sweep->io || sweep->aged))
        return false;
    for (*buffer = self->buffers; *buffer < word_load(&self->extent->limit); ++*buffer)
        if (consider(self, sweep, *buffer))
            return true;
    return false;
}

static bool
sweep_pool(struct bufmgr *self, struct sweep *sweep, buffer_id *buffer)
{
    bool taken =
        sweep->desperate ? sweep_everything(self, sweep, buffer) : sweep_probation(self, sweep, buffer);

    if (taken)
        prefetch_next_victims(self);
    else if (sweep->dirty_count > 0 && !sweep->desperate)
        taken = (*buffer = policy_own_victim(self)) != NO_BUFFER && claim_if_ready(self, *buffer, 0);
    if (sweep->dirty_count > 0)
        policy_note_dirty_victim(self);
    /*
     * Dirty victims mean that the background writer is behind. But if we found no buffer we are about to have
     * these written ourselves, and in a small pool it would have nothing to do but race us for them.
     */
    if (sweep->dirty_count > 0 && (taken || self->buffers > 4 * CLEAN_BATCH))
        hands_wake_writer(self);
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
    uint32_t polite_passes = POLITE_PASSES;

    policy_balance(self);
    for (uint32_t pass = 0; !take_spare(self, buffer); pass++) {
        struct sweep sweep; /* no initializer, which would clear the whole list at every miss */

        hands_follow_size(self);
        sweep.wanted = wanted;
        sweep.shunned = last_resort ? SHUN_NONE : choose_shunned(self, wanted);
        sweep.desperate = desperate || pass > polite_passes;
        sweep.start = word_load(&self->clock->hand) + unwritable;
        sweep.writes_fail = unwritable > 0;
        sweep.aged = sweep.passed_over = false;
        sweep.io = 0;
        sweep.busy = sweep.dirty_count = 0;
        if (sweep_pool(self, &sweep, buffer))
            return 0;
        if (!may_wait && (!sweep.aged || sweep.dirty_count == CLEAN_BATCH || pass == POLITE_PASSES))
            return -ENOBUFS;

        if (may_wait && (sweep.io || sweep.dirty_count > 0) && policy_is_scanning(self))
            polite_passes += polite_passes < PATIENT_PASSES;

        int status = may_wait ? make_room(self, &sweep) : 0;
        /* Only a desperate pass has seen the protected buffers. */
        bool exhausted = status == NOTHING_TO_WAIT_FOR && sweep.desperate;
        bool all_pinned = exhausted && !sweep.passed_over;

        if (status == -ESHUTDOWN || status == -EINPROGRESS || status == -EINTR)
            return status == -EINTR ? wait_check_interrupt(self->member) : status;
        /* Before we give up, even the buffers that we shunned are worth a try. */
        last_resort = sweep.passed_over && (exhausted || unwritable >= self->buffers);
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
        .least = (uint32_t) min_u64(BULK_RING_BYTES >> self->page_shift, bufmgr_size(self) / 8)};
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

    bool used_once = AO_char_load(&descriptor->usage.count) <= 1;

    if (used_once && (word_load(&descriptor->state) & BUFFER_DIRTY))
        clean_ring(self, ring, wanted);
    ring->oldest = (ring->oldest + 1) % ring->capacity;
    ring->count--;
    return used_once && claim_if_ready(self, *buffer, CLAIM_FORGET);
}

int
evict_take(struct bufmgr *self, file_id wanted, struct bulk_ring *ring, bool may_wait, buffer_id *buffer)
{
    hands_follow_size(self);

    int status = ring && take_from_ring(self, ring, wanted, buffer)
                     ? 0
                     : take_from_pool(self, wanted, may_wait, buffer);

    if (status == 0 && ring)
        ring->buffers[(ring->oldest + ring->count++) % ring->capacity] = *buffer;
    return status;
}
