/* method_worker.c - I/O done by workers: handing it over, and their side of the queues. */
#include "aio/method.h"

#include "aio/handle.h"
#include "aio/queue.h"
#include "aio/ring.h"
#include "aio/serve.h"

#include <sched.h>

enum {
    PAGES_BATCH = 64,
    LINGER_US = 30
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
show_attentive(const struct aio *self, bool attentive)
{
    AO_t *shown = &self->member->waits[self->member->slot];
    wait_key key = attentive ? wait_key_of(WAIT_READS, 0) : 0;

    if (word_load(shown) != key)
        word_publish(shown, key);
}

static void
leave_queues_to_others(struct aio *self)
{
    show_attentive(self, false);
    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        if (serves(self, queue) && !queue_is_empty(self, queue))
            queue_wake_worker(self, queue, true);
}

void
aio_step_aside(struct aio *self)
{
    leave_queues_to_others(self);
    while (ring_is_busy(self) && member_check_cancel(self->member) == 0)
        uring_method_await(self, self->own_ring, 0);
}

/* True if it is done, or in the ring. */
static bool
read_without_blocking(struct aio *self, uint32_t index, AO_t word)
{
    return (!self->member->settings.io_direct && sync_method_perform(self, index, true)) ||
           (!(word & AIO_NOT_BY_RING) && uring_method_start(self, index));
}

static void
run_queued(struct aio *self, uint32_t index, AO_t word)
{
    const struct aio_handle *handle = &self->handles[index];

    if (AO_int_load(&handle->op) > AIO_WRITE)
        aio_step_aside(self);
    if (!handle_take(self, index, word, AIO_RUNNING))
        return;
    if (handle->op == AIO_READ) {
        show_attentive(self, true);
        if (read_without_blocking(self, index, word))
            return;
    }
    if (handle->op <= AIO_WRITE)
        leave_queues_to_others(self);
    handle_run(self, index);
}

static void
attend(struct aio *self, enum aio_queue queue, uint32_t index)
{
    AO_t word = word_load(&self->handles[index].word);
    struct ring *ring = aio_state_of(word) == AIO_IN_RING ? uring_method_ring(self, word) : NULL;

    if (aio_state_of(word) == AIO_QUEUED && queue_of(self, index) == queue)
        run_queued(self, index, word);
    if (ring && ring != self->own_ring) {
        uring_method_await(self, ring, aio_ref_of(index, word));
        if (word_load(&self->handles[index].word) == word)
            queue_mark(self, index);
    }
    handle_settle(self, index);
}

/* A stream's next read is due in microseconds, and sleeping would cost both sides more than that. */
static bool
expect_more_reads(const struct aio *self)
{
    if (queue_attentive_worker(self) != self->member->slot || !aio_has_spare_processor(self))
        return false;
    for (uint64_t deadline = clock_now() + LINGER_US * NS_PER_US; clock_now() < deadline; sched_yield())
        if (aio_has_work(self))
            return true;
    return false;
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
    }

    if (ring_is_busy(self)) {
        show_attentive(self, serves(self, QUEUE_PAGES));
        if (!uring_method_reap(self, self->own_ring) && !worked)
            uring_method_await(self, self->own_ring, 0);
        return true;
    }
    if (worked || expect_more_reads(self))
        return true;
    show_attentive(self, false);
    return false;
}

bool
aio_has_work(const struct aio *self)
{
    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        if (serves(self, queue) && !queue_is_empty(self, queue))
            return true;
    return false;
}
