/* serve.c - a worker's side of the queues. */
#include "aio/serve.h"

#include "aio/execute.h"
#include "aio/handle.h"
#include "aio/io.h"
#include "aio/method.h"
#include "aio/queue.h"
#include "aio/ring.h"
#include "storage/stall.h"

#include <sched.h>

enum {
    PAGES_BATCH = 64,
    LINGER_US = 30,
    RING_PATIENCE_MS = 10,
    LOOK_AT_QUEUES_MS = 5 /* no post reaches a worker that sleeps in a ring, whose I/O may hang */
};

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
        if (queue_is_mine(self, queue) && !queue_is_empty(self, queue))
            queue_wake_worker(self, queue, true);
}

/* Those who wait for these count on us to reap them, and we are about to stop looking. */
static void
leave_ring_to_others(struct aio *self)
{
    for (uint32_t index = 0; index < self->handle_count; index++) {
        AO_t word = word_load(&self->handles[index].word);

        if (aio_state_of(word) == AIO_IN_RING && aio_actor_of(word) == self->member->slot)
            queue_post(self, index, true);
    }
}

void
aio_step_aside(struct aio *self)
{
    leave_queues_to_others(self);
    if (!ring_is_busy(self))
        return;

    uint64_t deadline = clock_after_ms(RING_PATIENCE_MS);

    while (ring_is_busy(self) && clock_now() < deadline)
        uring_method_await(self, self->member->slot, 0, deadline);
    if (ring_is_busy(self))
        leave_ring_to_others(self);
}

void
aio_retire(struct aio *self)
{
    do
        aio_step_aside(self);
    while (ring_is_busy(self) && member_check_cancel(self->member) == 0);
}

/* True if it is done, or in the ring. */
static bool
read_without_blocking(struct aio *self, uint32_t index, AO_t word)
{
    show_attentive(self, true);
    return (!self->member->settings.io_direct && sync_method_perform(self, index, true)) ||
           (!(word & AIO_NOT_BY_RING) && uring_method_start(self, index));
}

/* What we read here may belong to a later generation. If so, taking the handle fails. */
static struct task
task_of(const struct aio *self, uint32_t index)
{
    aio_op op = AO_int_load(&self->handles[index].op);
    file_id file = AO_int_load(&self->handles[index].file);

    return file == NO_FILE ? task_on_path(op, call_of(self, aio_owner(self, index))->paths[0])
                           : task_on_file(self->storage, op, file);
}

/* A task that would only get stuck too stays queued. The launcher posts it again when the stall ends. */
static void
run_queued(struct aio *self, uint32_t index, AO_t word)
{
    struct task task = task_of(self, index);
    bool is_read = aio_operation(self, index)->is_read;

    if (stall_holds_up(self->storage, task))
        return;
    if (!is_read && ring_is_busy(self)) {
        queue_mark(self, index); /* another worker may come to it sooner */
        aio_step_aside(self);
    }
    if (!handle_take(self, index, word, AIO_RUNNING))
        return;
    stall_begin(self->storage, task);
    if (!is_read || !read_without_blocking(self, index, word)) {
        leave_queues_to_others(self);
        aio_run(self, index);
    }
    stall_end(self->storage);
}

/* Returns the handle's I/O if that is still in another process's ring, where nobody else may be looking. */
static aio_ref
attend(struct aio *self, enum aio_queue queue, uint32_t index)
{
    AO_t word = word_load(&self->handles[index].word);
    uint32_t ring_slot = aio_actor_of(word);

    if (aio_state_of(word) == AIO_QUEUED && queue_of(self, index) == queue)
        run_queued(self, index, word);
    if (aio_state_of(word) == AIO_IN_RING && ring_slot != self->member->slot &&
        uring_method_may_reap(self, ring_slot)) {
        uring_method_reap(self, ring_slot);
        if (word_load(&self->handles[index].word) == word) {
            queue_mark(self, index);
            return aio_ref_of(index, word);
        }
    }
    handle_settle(self, index);
    return 0;
}

/* Returns whether it did anything. *minded is the first I/O that it had to leave in another's ring, or 0. */
static bool
serve_queue(struct aio *self, enum aio_queue queue, aio_ref *minded)
{
    bool worked = false;
    uint32_t index;

    for (int left = queue == QUEUE_PAGES ? PAGES_BATCH : 1; left > 0 && queue_take(self, queue, &index);
         left--) {
        aio_ref unfinished = attend(self, queue, index);

        if (unfinished && unfinished == *minded)
            break; /* we have been all the way round */
        worked |= !unfinished;
        *minded = *minded ? *minded : unfinished;
    }
    return worked;
}

static void
await_in_other_ring(struct aio *self, aio_ref ref)
{
    AO_t word = word_load(&aio_handle(self, ref)->word);

    show_attentive(self, false);
    if (aio_state_of(word) == AIO_IN_RING && uring_method_may_reap(self, aio_actor_of(word)))
        uring_method_await(self, aio_actor_of(word), ref, clock_after_ms(LOOK_AT_QUEUES_MS));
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
    aio_ref minded = 0;

    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        worked |= queue_is_mine(self, queue) && serve_queue(self, queue, &minded);

    if (ring_is_busy(self)) {
        show_attentive(self, queue_is_mine(self, QUEUE_PAGES));
        if (!uring_method_reap(self, self->member->slot) && !worked)
            uring_method_await(self, self->member->slot, 0, clock_after_ms(LOOK_AT_QUEUES_MS));
        return true;
    }
    if (minded && !worked)
        await_in_other_ring(self, minded);
    if (worked || minded || expect_more_reads(self))
        return true;
    show_attentive(self, false);
    return false;
}

bool
aio_take(struct aio *self, enum aio_queue queue, uint32_t *index)
{
    while (queue_take(self, queue, index)) {
        AO_t word = word_load(&self->handles[*index].word);

        if (aio_state_of(word) == AIO_QUEUED && queue_of(self, *index) == queue &&
            handle_take(self, *index, word, AIO_RUNNING))
            return true;
        handle_settle(self, *index);
    }
    return false;
}

void
aio_finish(struct aio *self, uint32_t index, int result)
{
    handle_complete(self, index, result);
}

bool
aio_has_work(const struct aio *self)
{
    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        if (queue_is_mine(self, queue) && !queue_is_empty(self, queue))
            return true;
    return false;
}

void
aio_resume_begun_calls(struct aio *self)
{
    for (uint32_t index = 0; index < self->handle_count; index += self->slot_handles) {
        AO_t word = word_load(&self->handles[index].word);

        if (aio_state_of(word) == AIO_QUEUED && call_is_begun(self, index, word) &&
            handle_take(self, index, word, AIO_RUNNING))
            aio_run(self, index);
    }
}
