/* method.c - chooses how an I/O is started, and what a waiter can do to end it. */
#include "aio/method.h"

#include "aio/handle.h"
#include "aio/queue.h"
#include "base/error.h"

enum {
    PATIENCE_MS = 20
};

bool
method_prepare(struct aio *self, uint32_t index, bool lasting, struct transfer *transfer)
{
    const struct aio_callbacks *callbacks = &self->callbacks[self->handles[index].op];
    int status = callbacks->prepare(callbacks->context, index, lasting, transfer);

    if (status == 0 && transfer->part_count > 0)
        return true;
    if (status < 0 && member_is_backend(self->member)) {
        /* Out of descriptors, perhaps, or in a sandbox. A worker's verdict is the one that counts. */
        handle_queue(self, index, AIO_FOR_WORKERS | AIO_NOT_BY_RING);
        queue_post(self, index, true);
    } else {
        handle_complete(self, index, status);
    }
    return false;
}

bool
aio_has_spare_processor(const struct aio *self)
{
    const struct roster *roster = self->member->roster;

    return self->member->settings.io_method != IO_METHOD_SYNC &&
           word_load(&roster->backends) < word_load(&roster->processors);
}

void
aio_start(struct aio *self, aio_ref ref, enum aio_start how)
{
    const struct settings *settings = &self->member->settings;
    uint32_t index = aio_index(ref);
    struct aio_handle *handle = &self->handles[index];
    bool is_read = handle->op == AIO_READ;

    handle->started_ns = clock_now();
    if (is_read && handle->bytes == 0) {
        handle_complete(self, index, 0); /* wholly in the part of the file that is not yet on disk */
        return;
    }
    if (how == AIO_START_BY_WORKER || !handle_may_run(self, index, 0)) {
        worker_method_start(self, index, how == AIO_START_NOW);
        return;
    }
    if (how == AIO_START_NOW) {
        handle_run(self, index);
        return;
    }
    /* Copying from the kernel's cache costs less than handing the copy to anyone else. */
    if (how == AIO_START_IF_SLOW && !settings->io_direct && sync_method_perform(self, index, true))
        return;
    if (uring_method_start(self, index))
        return;
    if (is_read && settings->io_method == IO_METHOD_SYNC)
        sync_method_defer(self, index);
    else
        worker_method_start(self, index, !is_read);
}

/* Does the handle's next step if this process can. False: that is up to somebody else. */
static bool
advance(struct aio *self, aio_ref ref, AO_t word, bool patient)
{
    uint32_t index = aio_index(ref);
    struct ring *ring;

    switch (aio_state_of(word)) {
    case AIO_QUEUED:
        if (!handle_may_run(self, index, word))
            break;
        if (handle_take(self, index, word, AIO_RUNNING))
            handle_run(self, index);
        return true;
    case AIO_DONE:
        handle_settle(self, index);
        return word_load(&self->handles[index].word) != word;
    case AIO_IN_RING:
        ring = uring_method_ring(self, word);
        if (ring)
            uring_method_await(self, ring, ref);
        /* A worker attends to its own ring. A backend may be busy with anything. */
        if (ring || (patient && aio_actor_of(word) >= self->member->max_backends))
            return ring != NULL;
        break;
    default:
        return false;
    }
    if (!patient || !queue_is_posted(self, index))
        queue_post(self, index, true);
    /* Whoever took a worker's key down may have been stopped before it could post. */
    if (!patient && aio_state_of(word) == AIO_QUEUED)
        wake_workers(self->member);
    return false;
}

/* Sleeps until the word changes, but not for long: whoever should change it may have been stopped. */
static int
await_change(struct aio *self, uint32_t index, AO_t word, uint64_t deadline)
{
    struct aio_handle *handle = &self->handles[index];
    struct waiter waiter =
        wait_begin(self->member, wait_key_of(WAIT_IO, index), min_u64(deadline, clock_after_ms(PATIENCE_MS)));
    int status = 0;

    while (status == 0 && word_load(&handle->word) == word)
        status = condvar_step(&handle->changed, &waiter);
    wait_end(&waiter);
    return status;
}

int
aio_wait(struct aio *self, aio_ref ref, uint64_t deadline)
{
    uint32_t index = aio_index(ref);
    bool patient = true;

    for (bool first = true;; first = false) {
        AO_t word = word_load(&self->handles[index].word);

        if (aio_ref_of(index, word) != ref || aio_state_of(word) == AIO_FREE)
            return 0;

        int status = member_check_cancel(self->member);

        if (status < 0)
            return status;
        if (!first && deadline != NO_DEADLINE && clock_now() >= deadline)
            return -ETIMEDOUT;
        if (!advance(self, ref, word, patient))
            patient = await_change(self, index, word, deadline) == 0;
    }
}

bool
aio_wait_for_any(struct aio *self, aio_ref ref)
{
    const AO_t *shared = &aio_handle(self, ref)->word;
    AO_t word = word_load(shared);
    uint64_t deadline = clock_after_ms(PATIENCE_MS);

    if (aio_ref_of(aio_index(ref), word) != ref || advance(self, ref, word, true))
        return member_check_cancel(self->member) == 0;

    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_OWN_IO, 0), deadline);
    int status = 0;

    while (status == 0 && !waiter.asleep_since && word_load(shared) == word)
        status = wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
    return status == 0 && clock_now() < deadline;
}
