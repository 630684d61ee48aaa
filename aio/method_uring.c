/*
 * method_uring.c - I/O through io_uring. One process submits to a ring, and any that inherited it may reap.
 *
 * Reaping takes no lock. A reaper moves the result into the handle with one compare-and-swap, and only then
 * the ring's head with another, so one that dies or is stopped between the two holds nobody up.
 */
#include "aio/method.h"

#include "aio/handle.h"
#include "aio/queue.h"
#include "aio/ring.h"

/* Another reaper may take our entry between our last look and the kernel's. This bounds what that costs. */
enum {
    RING_SLEEP_MS = 5
};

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

    if (!ring || !ring_has_room(ring))
        return false;
    if (!method_prepare(self, index, true, &transfer))
        return true;

    AO_t word = word_load(&handle->word);

    AO_int_store(&handle->ring_position, ring_stage(ring, &transfer, aio_ref_of(index, word)));
    handle_pass(self, index, handle_word(word, AIO_IN_RING, self->member->slot, 0));
    if (!ring_submit(ring))
        uring_method_take_back(self, self->member->slot);
    return true;
}

void
uring_method_take_back(struct aio *self, uint32_t slot)
{
    struct ring *ring = self->rings ? self->rings[slot] : NULL;

    if (!ring)
        return;
    for (uint32_t index = 0; index < self->handle_count; index++) {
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

/* Backends keep out of the workers' rings, which hold writes. */
struct ring *
uring_method_ring(const struct aio *self, AO_t word)
{
    uint32_t slot = aio_actor_of(word);

    if (!self->rings || (member_is_backend(self->member) && slot >= self->member->max_backends))
        return NULL;
    return self->rings[slot];
}

bool
uring_method_reap(struct aio *self, struct ring *ring)
{
    struct ring_event event;
    bool reaped = false;

    for (; ring_peek(ring, &event); reaped = true) {
        uint32_t index = aio_index(event.tag);
        AO_t word = word_load(&self->handles[index].word);

        if (aio_ref_of(index, word) == event.tag && aio_state_of(word) == AIO_IN_RING)
            word_swap_if(&self->handles[index].word, word, handle_word(word, AIO_DONE, 0, event.result));
        ring_consume(ring, &event);
        handle_settle(self, index);
    }
    return reaped;
}

void
uring_method_await(struct aio *self, struct ring *ring, aio_ref ref)
{
    if (uring_method_reap(self, ring))
        return;
    if (!ref) {
        ring_sleep(ring, RING_SLEEP_MS * NS_PER_MS);
    } else if (aio_state_of(word_load(&aio_handle(self, ref)->word)) == AIO_IN_RING &&
               !aio_finished(self, ref)) {
        AO_t *shown = &self->member->waits[self->member->slot];
        uint64_t start = clock_now();

        word_store(shown, wait_key_of(WAIT_IO, aio_index(ref)));
        ring_sleep(ring, RING_SLEEP_MS * NS_PER_MS);
        word_store(shown, 0);
        member_count(self->member, COUNT_IO_WAITS, 1);
        member_count(self->member, COUNT_IO_WAIT_NS, clock_now() - start);
    }
    uring_method_reap(self, ring);
}

void
aio_poll(struct aio *self)
{
    if (self->own_ring)
        uring_method_reap(self, self->own_ring);
}
