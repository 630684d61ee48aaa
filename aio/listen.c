/* listen.c - waits for I/O without sleeping. */
#include "aio/listen.h"

#include "aio/handle.h"
#include "aio/io.h"
#include "aio/method.h"
#include "aio/queue.h"
#include "shmem/bell.h"

/*
 * A read that io_method=sync has put off is in no queue, and one in a backend's ring has no reaper, until
 * somebody waits for it. If the net has run out, we also stop trusting that the workers have been told.
 */
void
aio_urge(struct aio *self, uint32_t index)
{
    struct member *member = self->member;
    AO_t word = word_load(&self->handles[index].word);
    enum aio_state state = aio_state_of(word);
    uint32_t ring_slot = aio_actor_of(word);

    if (state == AIO_DONE)
        handle_settle(self, index);
    if (state == AIO_IN_RING && uring_method_may_reap(self, ring_slot))
        uring_method_reap(self, ring_slot);
    if ((state != AIO_QUEUED && state != AIO_IN_RING) || word_load(&self->handles[index].word) != word)
        return;
    if ((state == AIO_QUEUED || ring_slot < member->max_backends || member->net_ran_out) &&
        !queue_is_posted(self, index))
        queue_post(self, index, state == AIO_IN_RING);
    if (member->net_ran_out && !member->has_woken_workers) {
        member->has_woken_workers = true;
        wake_workers(member);
    }
}

/* Whoever completes an I/O rings its owner. Others hear of each change, as a sleeper would. */
int
aio_listen(struct aio *self, aio_ref ref)
{
    uint32_t index = aio_index(ref);

    if (!aio_finished(self, ref))
        aio_urge(self, index);
    if (aio_finished(self, ref))
        return 0;
    if (aio_owner(self, index) == self->member->slot) {
        bell_listen(self->member, wait_key_of(WAIT_OWN_IO, 0));
    } else {
        bell_listen(self->member, wait_key_of(WAIT_IO, index));
        word_set(&self->handles[index].changed.sleepers, 1);
    }
    /* It may have been put off, or gone into a backend's ring, before anybody could ring for that. */
    aio_urge(self, index);
    return aio_finished(self, ref) ? 0 : -EINPROGRESS;
}

int
aio_acquire_or_listen(struct aio *self, aio_op op, file_id file, aio_ref *ref)
{
    int status = aio_acquire(self, op, file, ref);

    if (status != -EAGAIN)
        return status;
    bell_listen(self->member, wait_key_of(WAIT_OWN_IO, 0));
    status = aio_acquire(self, op, file, ref);
    return status == -EAGAIN ? -EINPROGRESS : status;
}

bool
aio_has_result(const struct aio *self, aio_ref ref)
{
    AO_t word = word_load(&aio_handle(self, ref)->word);

    return aio_state_of(word) == AIO_FREE &&
           aio_ref_of(aio_index(ref), word - ((AO_t) 1 << AIO_GENERATION_SHIFT)) == ref;
}
