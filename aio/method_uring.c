/*
 * method_uring.c - I/O through io_uring. One process submits to a ring, and any that inherited it may reap.
 *
 * Reaping is safe without a lock. A reaper moves the result into the handle with one compare-and-swap, and
 * only then the ring's head with another, so one that dies between the two loses nothing.
 *
 * Sleeping is not. If another process reaped our entry between our last look and the kernel's, the kernel
 * would wait for one more, which may never come. So a ring has one reaper at a time, and the others wait for
 * that one. If it is stopped, their net runs out and they take its place.
 */
#include "aio/method.h"

#include "aio/handle.h"
#include "aio/queue.h"
#include "aio/ring.h"

enum {
    NET_MS = 5,
    POLL_PAUSE_US = 100
};

/* The program of a forked backend may have closed the ring's descriptor. Its memory is still there to reap.
 */
static bool
can_enter(const struct aio *self, struct ring *ring)
{
    return !member_is_backend(self->member) || ring_has_descriptor(ring);
}

/* A backend's ring holds only its own reads. A worker's may hold anybody's. */
static void
take_back_unsubmitted(struct aio *self, uint32_t slot)
{
    struct ring *ring = self->rings[slot];
    bool backend = slot < self->member->max_backends;
    uint32_t first = backend ? slot * self->slot_handles : 0;
    uint32_t end = backend ? first + self->slot_handles : self->handle_count;

    for (uint32_t index = first; index < end; index++) {
        AO_t word = word_load(&self->handles[index].word);

        /* The swap fails if the position that we read belongs to a later I/O. */
        if (aio_state_of(word) == AIO_IN_RING && aio_actor_of(word) == slot &&
            !ring_has_consumed(ring, AO_int_load_acquire(&self->handles[index].ring_position)) &&
            word_swap_if(&self->handles[index].word, word,
                         handle_word(word, AIO_QUEUED, 0, 0) | AIO_NOT_BY_RING))
            queue_post(self, index, true);
    }
    ring_discard(ring);
}

/*
 * Each entry is submitted at once. A batch would save system calls, but the disk would idle while it is put
 * together, and its descriptors could be closed under it.
 */
bool
uring_method_start(struct aio *self, uint32_t index)
{
    struct aio_handle *handle = &self->handles[index];
    struct ring *ring = self->own_ring;
    struct iovec parts[MAX_COMBINE_PAGES];
    struct transfer transfer = {.parts = parts};

    if (!ring || !ring_has_room(ring) || !can_enter(self, ring))
        return false;
    if (!handle_prepare(self, index, true, &transfer))
        return true;

    AO_t word = word_load(&handle->word);

    AO_int_store(&handle->ring_position, ring_stage(ring, &transfer, aio_ref_of(index, word)));
    handle_pass(self, index, handle_word(word, AIO_IN_RING, self->member->slot, 0));
    if (!ring_submit(ring))
        take_back_unsubmitted(self, self->member->slot);
    return true;
}

/* Backends keep out of the workers' rings, which hold writes. */
bool
uring_method_may_reap(const struct aio *self, uint32_t ring_slot)
{
    return self->rings && self->rings[ring_slot] &&
           (!member_is_backend(self->member) || ring_slot < self->member->max_backends);
}

static bool
become_reaper(const struct aio *self, uint32_t ring_slot, AO_t instead_of)
{
    return word_swap_if(&self->slots[ring_slot].reaper, instead_of, self->member->slot + 1);
}

static void
free_ring(const struct aio *self, uint32_t ring_slot, uint32_t reaper_slot)
{
    struct aio_slot *slot = &self->slots[ring_slot];

    if (word_load(&slot->reaper) == reaper_slot + 1 && word_swap_if(&slot->reaper, reaper_slot + 1, 0))
        condvar_broadcast(self->member, &slot->ring_freed, wait_key_of(WAIT_RING, ring_slot));
}

static bool
drain(struct aio *self, struct ring *ring)
{
    struct ring_event event;
    bool reaped = false;

    for (; ring_peek(ring, &event); reaped = true) {
        uint32_t index = aio_index(event.tag);
        AO_t word = word_load(&self->handles[index].word);

        handle_note_helping(self, index);
        if (aio_ref_of(index, word) == event.tag && aio_state_of(word) == AIO_IN_RING)
            word_swap_if(&self->handles[index].word, word, handle_word(word, AIO_DONE, 0, event.result));
        ring_consume(ring, &event);
        handle_settle(self, index);
    }
    return reaped;
}

bool
uring_method_reap(struct aio *self, uint32_t ring_slot)
{
    struct ring *ring = self->rings[ring_slot];
    struct ring_event event;

    if (!ring_peek(ring, &event) || !become_reaper(self, ring_slot, 0))
        return false;

    bool reaped = drain(self, ring);

    free_ring(self, ring_slot, self->member->slot);
    return reaped;
}

static bool
is_worth_sleeping(const struct aio *self, const struct ring *ring, aio_ref ref)
{
    if (!ref)
        return ring_in_flight(ring) > 0;

    AO_t word = word_load(&aio_handle(self, ref)->word);

    return aio_ref_of(aio_index(ref), word) == ref && aio_state_of(word) == AIO_IN_RING;
}

/* With a `ref`, the sleep shows and counts as any other wait for that I/O does. */
static void
sleep_in_kernel(struct aio *self, struct ring *ring, aio_ref ref, uint64_t deadline)
{
    AO_t *shown = &self->member->waits[self->member->slot];
    uint64_t start = clock_now();

    if (ref)
        word_store(shown, wait_key_of(WAIT_IO, aio_index(ref)));
    if (!can_enter(self, ring) || !ring_sleep(ring, deadline > start ? deadline - start : 0))
        clock_sleep(POLL_PAUSE_US * NS_PER_US);
    if (ref) {
        word_store(shown, 0);
        member_count(self->member, COUNT_IO_WAITS, 1);
        member_count(self->member, COUNT_IO_WAIT_NS, clock_now() - start);
    }
}

/* Sleeps once at most. True if the reaper has let our net run out, and we have taken its place. */
static bool
await_reaper(struct aio *self, uint32_t ring_slot, aio_ref ref, uint64_t deadline)
{
    struct aio_slot *slot = &self->slots[ring_slot];
    uint64_t net = wait_net(NET_MS);
    struct waiter waiter =
        wait_begin(self->member, wait_key_of(WAIT_RING, ring_slot), min_u64(deadline, net));
    AO_t reaper = 0;
    int status = 0;

    while (status == 0 && !waiter.asleep_since && (reaper = word_load(&slot->reaper)) &&
           is_worth_sleeping(self, self->rings[ring_slot], ref))
        status = condvar_step(&slot->ring_freed, &waiter);
    wait_end(&waiter);
    return reaper && clock_now() >= net && become_reaper(self, ring_slot, reaper);
}

void
uring_method_await(struct aio *self, uint32_t ring_slot, aio_ref ref, uint64_t deadline)
{
    struct ring *ring = self->rings[ring_slot];

    if (!become_reaper(self, ring_slot, 0) && !await_reaper(self, ring_slot, ref, deadline))
        return;
    if (!drain(self, ring) && is_worth_sleeping(self, ring, ref)) {
        sleep_in_kernel(self, ring, ref, min_u64(deadline, wait_net(NET_MS)));
        drain(self, ring);
    }
    free_ring(self, ring_slot, self->member->slot);
}

void
uring_method_reclaim(struct aio *self, uint32_t slot)
{
    if (!self->rings)
        return;
    if (self->rings[slot])
        take_back_unsubmitted(self, slot);
    for (uint32_t ring_slot = 0; ring_slot < self->member->slot_count; ring_slot++)
        if (self->rings[ring_slot])
            free_ring(self, ring_slot, slot);
}
