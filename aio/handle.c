/* handle.c - the steps of a handle's life. */
#include "aio/handle.h"

#include "aio/queue.h"
#include "shmem/bell.h"

static enum aio_queue
choose_queue(const struct aio *self, const struct operation *operation, file_id file)
{
    if (unlikely(self->member->settings.follow) && operation->asks_store)
        return QUEUE_STORE;

    bool may_sync =
        operation->syncs_segments && (word_load(&self->storage->files[file].format) & PP_SEGMENTED);

    return may_sync ? QUEUE_FILES : operation->queue;
}

/* Only a slot's own process takes its handles out of FREE, so this needs no atomic update. */
aio_ref
handle_stage(struct aio *self, uint32_t index, aio_op op, file_id file)
{
    struct aio_handle *handle = &self->handles[index];
    AO_t word = word_load(&handle->word);

    handle->starter = self->member->serial;
    AO_int_store(&handle->op, op); /* others look at these three before they know the generation */
    AO_char_store(&handle->queue, choose_queue(self, &self->operations[op], file));
    AO_int_store(&handle->file, file);
    handle->block = 0;
    handle->count = 0;
    handle->fell_short = false;
    handle->bytes = 0;
    word_store(&handle->word, handle_word(word, AIO_STAGED, self->member->slot, 0));
    return aio_ref_of(index, word);
}

void
handle_pass(struct aio *self, uint32_t index, AO_t word)
{
    struct aio_handle *handle = &self->handles[index];

    word_publish(&handle->word, word);
    condvar_broadcast(self->member, &handle->changed, wait_key_of(WAIT_IO, index));
}

bool
handle_take(struct aio *self, uint32_t index, AO_t word, enum aio_state state)
{
    handle_note_helping(self, index);
    return word_swap_if(&self->handles[index].word, word,
                        handle_word(word, state, self->member->slot, aio_result_of(word)));
}

void
handle_queue(struct aio *self, uint32_t index, AO_t flags)
{
    handle_pass(self, index, handle_word(word_load(&self->handles[index].word), AIO_QUEUED, 0, 0) | flags);
}

bool
handle_prepare(struct aio *self, uint32_t index, bool lasting, struct transfer *transfer)
{
    int status = aio_operation(self, index)->prepare(self->context, index, lasting, transfer);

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

void
handle_complete(struct aio *self, uint32_t index, int result)
{
    struct aio_handle *handle = &self->handles[index];
    const struct operation *operation = aio_operation(self, index);
    AO_t word = handle_word(word_load(&handle->word), AIO_COMPLETING, self->member->slot, result);

    /* From here on a death repeats the completion, and not the I/O: pages may already be in use. */
    word_store(&handle->word, word);
    if (member_is_backend(self->member) && handle->starter != self->member->serial && result >= 0)
        member_count(self->member, COUNT_FOREIGN_COMPLETIONS, 1);
    if (operation->complete)
        operation->complete(self->context, index, result);
    word = (word & ~(AO_t) AIO_FLAGS) + ((AO_t) 1 << AIO_GENERATION_SHIFT);
    handle_pass(self, index, handle_word(word, AIO_FREE, 0, result));
    wake_slot(self->member, aio_owner(self, index), wait_key_of(WAIT_OWN_IO, 0));
    if (unlikely(aio_owner(self, index) < bells_used(self->member)))
        bell_ring_if_listening(self->member, aio_owner(self, index), wait_key_of(WAIT_OWN_IO, 0));
}

void
handle_settle(struct aio *self, uint32_t index)
{
    AO_t word = word_load(&self->handles[index].word);

    if (aio_state_of(word) != AIO_DONE)
        return;
    if (member_is_backend(self->member) && !aio_operation(self, index)->is_read)
        queue_post(self, index, true);
    else if (handle_take(self, index, word, AIO_COMPLETING))
        handle_complete(self, index, aio_result_of(word));
}
