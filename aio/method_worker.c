/* method_worker.c - I/O done by workers: handing it over, and their side of the queues. */
#include "aio/method.h"

#include "aio/handle.h"
#include "aio/queue.h"
#include "aio/ring.h"
#include "aio/serve.h"

enum {
    PAGES_BATCH = 64
};

void
worker_method_start(struct aio *self, uint32_t index, bool urgent)
{
    /* Whoever waits for it takes its result as final, and a ring's may only mean that its owner has died. */
    handle_queue(self, index, urgent ? AIO_NOT_BY_RING : 0);
    queue_post(self, index, urgent);
}

static bool
serves(const struct aio *self, enum aio_queue queue)
{
    return self->member->is_heir || queue_is_served_by(self->member, self->member->slot, queue);
}

static bool
ring_is_busy(const struct aio *self)
{
    return self->own_ring && ring_in_flight(self->own_ring) > 0;
}

/* While this key is up, backends leave new reads to this worker and wake no other. */
static void
show_minding_ring(const struct aio *self, bool minding)
{
    AO_t *shown = &self->member->waits[self->member->slot];
    wait_key key = minding ? wait_key_of(WAIT_OWN_RING, 0) : 0;

    if (word_load(shown) != key)
        word_publish(shown, key);
}

void
aio_step_aside(struct aio *self)
{
    aio_submit(self);
    show_minding_ring(self, false);
    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        if (serves(self, queue) && !queue_is_empty(self, queue))
            queue_wake_worker(self, queue, true);
    while (ring_is_busy(self) && member_check_cancel(self->member) == 0)
        uring_method_await(self, self->own_ring, 0);
}

static void
run_queued(struct aio *self, uint32_t index, AO_t word)
{
    const struct aio_handle *handle = &self->handles[index];

    if (AO_int_load(&handle->op) > AIO_WRITE)
        aio_step_aside(self);
    if (handle_take(self, index, word, AIO_RUNNING) &&
        !(handle->op == AIO_READ && !(word & AIO_NOT_BY_RING) && uring_method_start(self, index)))
        handle_run(self, index);
}

static void
attend(struct aio *self, enum aio_queue queue, uint32_t index)
{
    AO_t word = word_load(&self->handles[index].word);
    struct ring *ring = aio_state_of(word) == AIO_IN_RING ? uring_method_ring(self, word) : NULL;

    if (aio_state_of(word) == AIO_QUEUED && aio_queue_of(AO_int_load(&self->handles[index].op)) == queue)
        run_queued(self, index, word);
    if (ring && ring != self->own_ring) {
        uring_method_await(self, ring, aio_ref_of(index, word));
        if (word_load(&self->handles[index].word) == word)
            queue_mark(self, index);
    }
    handle_settle(self, index);
}

bool
aio_serve(struct aio *self)
{
    bool worked = false;
    uint32_t index;

    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++) {
        for (int left = queue == QUEUE_PAGES ? PAGES_BATCH : 1;
             left > 0 && serves(self, queue) && queue_take(self, queue, &index); left--) {
            attend(self, queue, index);
            worked = true;
        }
        aio_submit(self);
    }

    bool minding = ring_is_busy(self) && serves(self, QUEUE_PAGES);

    show_minding_ring(self, minding);
    if (!ring_is_busy(self))
        return worked;
    if (!uring_method_reap(self, self->own_ring) && !worked)
        uring_method_await(self, self->own_ring, 0);
    return true;
}

bool
aio_has_work(const struct aio *self)
{
    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        if (serves(self, queue) && !queue_is_empty(self, queue))
            return true;
    return false;
}
