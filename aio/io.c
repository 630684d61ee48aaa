/* io.c - chooses how an I/O is started, and what a waiter can do to end it. */
#include "aio/io.h"

#include "aio/execute.h"
#include "aio/handle.h"
#include "aio/listen.h"
#include "aio/method.h"
#include "aio/queue.h"
#include "storage/descriptors.h"

enum {
    HELP_MS = 10,
    NET_MS = 20,
    QUICK_CALL_US = 30
};

int
aio_acquire_for_call(struct aio *self, aio_op op, file_id file, aio_ref *ref)
{
    uint32_t index = self->member->slot * self->slot_handles;
    int status = aio_wait(self, aio_current(self, index), NO_DEADLINE); /* the slot's last occupant's */

    *ref = status == 0 ? handle_stage(self, index, op, file) : 0;
    return status;
}

int
aio_acquire_first(struct aio *self, aio_op op, file_id file, aio_ref *ref)
{
    return unlikely(self->member->listens) ? aio_acquire_or_listen(self, op, file, ref)
                                           : aio_acquire_for_call(self, op, file, ref);
}

static uint32_t
next_own_handle(struct aio *self, uint32_t handles)
{
    self->next_handle = self->next_handle + 1 < handles ? self->next_handle + 1 : 1;
    return self->member->slot * self->slot_handles + self->next_handle;
}

int
aio_acquire(struct aio *self, aio_op op, file_id file, aio_ref *ref)
{
    /* A worker limits its writes batch by batch, and counts on the handles until a batch ends. */
    uint32_t handles = member_is_backend(self->member) ? aio_most_in_flight(self) + 1 : self->slot_handles;
    bool helped = false;

    /* One lap to find a free handle, and a second that begins by helping the oldest busy one. */
    for (uint32_t step = 1; step < 2 * handles; step++) {
        uint32_t index = next_own_handle(self, handles);
        aio_ref current = aio_current(self, index);

        if (self->kept[self->next_handle])
            continue;
        if (step >= handles && !helped) {
            helped = true;
            if (self->member->listens)
                aio_urge(self, index);
            else if (aio_wait(self, current, clock_after_ms(HELP_MS)) == -ESHUTDOWN)
                return -ESHUTDOWN;
        }
        if (aio_finished(self, current)) {
            *ref = handle_stage(self, index, op, file);
            return 0;
        }
    }
    return -EAGAIN;
}

/* The operation and the file may belong to a later generation than `word`. If so, taking the handle fails. */
static bool
may_run(const struct aio *self, uint32_t index, AO_t word)
{
    file_id file = AO_int_load(&self->handles[index].file);

    if (unlikely(queue_of(self, index) == QUEUE_STORE))
        return false;
    if (!member_is_backend(self->member))
        return queue_of(self, index) != QUEUE_NAMES || queue_is_mine(self, QUEUE_NAMES);
    return aio_operation(self, index)->is_read && !(word & AIO_FOR_WORKERS) && file != NO_FILE &&
           descriptors_may_open(self->storage, file);
}

void
aio_run(struct aio *self, uint32_t index)
{
    const struct operation *operation = aio_operation(self, index);

    if (operation->prepare)
        sync_method_perform(self, index, false);
    else
        handle_complete(self, index,
                        operation->errand ? operation->errand(self->context, index)
                                          : call_execute(self, index));
}

void
aio_abandon(struct aio *self, aio_ref ref)
{
    uint32_t index = aio_index(ref);
    AO_t word = word_load(&self->handles[index].word);
    enum aio_state state = aio_state_of(word);

    if (aio_ref_of(index, word) == ref &&
        (state == AIO_STAGED || (state == AIO_QUEUED && handle_take(self, index, word, AIO_STAGED))))
        handle_complete(self, index, -ECANCELED);
}

bool
aio_has_spare_processor(const struct aio *self)
{
    const struct roster *roster = self->member->roster;

    return self->member->settings.io_method != IO_METHOD_SYNC &&
           word_load(&roster->backends) < word_load(&roster->processors);
}

static void
leave_to_workers(struct aio *self, uint32_t index, bool urgent)
{
    /* Whoever waits for it takes its result as final, and a ring's may only mean that its owner has died. */
    handle_queue(self, index, urgent ? AIO_NOT_BY_RING : 0);
    queue_post(self, index, urgent);
}

void
aio_start(struct aio *self, aio_ref ref, enum aio_start how)
{
    const struct settings *settings = &self->member->settings;
    uint32_t index = aio_index(ref);
    struct aio_handle *handle = &self->handles[index];
    bool is_read = aio_operation(self, index)->is_read;

    handle->started_ns = clock_now();
    if (is_read && handle->bytes == 0) {
        handle_complete(self, index, 0); /* wholly in the part of the file that is not yet on disk */
        return;
    }
    if (how == AIO_START_BY_WORKER || self->member->listens || !may_run(self, index, 0)) {
        leave_to_workers(self, index, how == AIO_START_NOW);
        return;
    }
    if (how == AIO_START_NOW) {
        aio_run(self, index);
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
        leave_to_workers(self, index, !is_read);
}

/*
 * Does the handle's next step if this process can. False: that is up to somebody else, who has been told. A
 * waiter stops being `patient` when its net has run out, and then trusts nobody to have been told.
 */
static bool
advance(struct aio *self, aio_ref ref, AO_t word, bool patient, uint64_t deadline)
{
    uint32_t index = aio_index(ref);

    switch (aio_state_of(word)) {
    case AIO_QUEUED:
        if (!may_run(self, index, word))
            break;
        if (handle_take(self, index, word, AIO_RUNNING))
            aio_run(self, index);
        return true;
    case AIO_DONE:
        handle_settle(self, index);
        return word_load(&self->handles[index].word) != word;
    case AIO_IN_RING:
        if (uring_method_may_reap(self, aio_actor_of(word))) {
            wait_tell_program(self->member);
            uring_method_await(self, aio_actor_of(word), ref, deadline);
            return true;
        }
        /* A worker attends to its own ring. A backend may be busy with anything. */
        if (patient && aio_actor_of(word) >= self->member->max_backends)
            return false;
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

static int
await_change(struct aio *self, uint32_t index, AO_t word, uint64_t deadline, bool interruptible)
{
    struct aio_handle *handle = &self->handles[index];
    struct waiter waiter =
        wait_begin(self->member, wait_key_of(WAIT_IO, index), min_u64(deadline, wait_net(NET_MS)));
    int status = 0;

    /* Most calls take a worker less time than it would take us to sleep and be woken. */
    if (!aio_operation(self, index)->prepare && aio_has_spare_processor(self))
        waiter.yield_until = clock_now() + QUICK_CALL_US * NS_PER_US;
    while (status == 0 && word_load(&handle->word) == word &&
           !(interruptible && wait_is_interrupted(self->member)))
        status = condvar_step(&handle->changed, &waiter);
    wait_end(&waiter);
    return status;
}

static int
await_end(struct aio *self, aio_ref ref, uint64_t deadline, bool interruptible)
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
        if (self->member->listens)
            return aio_listen(self, ref);
        if (interruptible && wait_is_interrupted(self->member))
            return -EINTR;
        if (!first && deadline != NO_DEADLINE && clock_now() >= deadline)
            return -ETIMEDOUT;
        if (!advance(self, ref, word, patient, deadline))
            patient = await_change(self, index, word, deadline, interruptible) == 0;
    }
}

int
aio_wait(struct aio *self, aio_ref ref, uint64_t deadline)
{
    return await_end(self, ref, deadline, false);
}

int
aio_wait_unless_interrupted(struct aio *self, aio_ref ref, uint64_t deadline)
{
    return await_end(self, ref, deadline, true);
}

bool
aio_strike_finished(const struct aio *self, aio_ref *refs, uint32_t *count)
{
    uint32_t before = *count;

    *count = 0;
    for (uint32_t i = 0; i < before; i++)
        if (!aio_finished(self, refs[i]))
            refs[(*count)++] = refs[i];
    return *count < before;
}

/*
 * Whoever completes an I/O wakes its owner if that shows WAIT_OWN_IO. So the whole list is looked at again
 * after the key is up: one that ended just before would wake nobody.
 */
bool
aio_wait_for_any(struct aio *self, aio_ref ref, aio_ref *others, uint32_t *count)
{
    const AO_t *shared = &aio_handle(self, ref)->word;
    AO_t word = word_load(shared);

    if (self->member->listens || wait_is_interrupted(self->member))
        return false;
    if (aio_ref_of(aio_index(ref), word) != ref || advance(self, ref, word, true, NO_DEADLINE))
        return member_check_cancel(self->member) == 0;

    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_OWN_IO, 0), wait_net(NET_MS));
    int status = 0;

    while (status == 0 && word_load(shared) == word && !aio_strike_finished(self, others, count) &&
           !wait_is_interrupted(self->member))
        status = wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
    return status == 0;
}

void
aio_poll(struct aio *self)
{
    if (self->own_ring)
        uring_method_reap(self, self->member->slot);
}
