/* handle.h - the steps of a handle's life, for this folder's other files. */
#ifndef AIO_HANDLE_H
#define AIO_HANDLE_H

#include "aio/aio.h"

/* The same generation and flags, in another state. */
static inline AO_t
handle_word(AO_t word, enum aio_state state, uint32_t actor, int result)
{
    AO_t result_field = (AO_t) result & ((1U << AIO_RESULT_BITS) - 1);

    return word >> AIO_GENERATION_SHIFT << AIO_GENERATION_SHIFT | result_field << AIO_RESULT_SHIFT |
           (word & AIO_FLAGS) | (AO_t) state << AIO_STATE_SHIFT | actor;
}

/* Comes before any change to a handle that may be another slot's, so that a reclaim finds it. */
static inline void
handle_note_helping(const struct aio *self, uint32_t index)
{
    word_store(&self->slots[self->member->slot].helping, index);
}

/* Takes one of this slot's own handles out of FREE. */
aio_ref handle_stage(struct aio *self, uint32_t index, aio_op op, file_id file);
/* For the process that the word names: moves on, and tells the waiters. */
void handle_pass(struct aio *self, uint32_t index, AO_t word);
/* Names this process in a word that names nobody. */
bool handle_take(struct aio *self, uint32_t index, AO_t word, enum aio_state state);
/* Completes a DONE handle, or has a worker do so. */
void handle_settle(struct aio *self, uint32_t index);

/* The rest need a handle that this process has staged or taken. */

/* Tells no worker. */
void handle_queue(struct aio *self, uint32_t index, AO_t flags);
/*
 * Prepares a transfer. False if the handle has been dealt with: completed, because there was nothing to do or
 * it cannot be done, or left to the workers.
 */
bool handle_prepare(struct aio *self, uint32_t index, bool lasting, struct transfer *transfer);
void handle_complete(struct aio *self, uint32_t index, int result);

#endif
