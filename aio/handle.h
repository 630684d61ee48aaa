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

/* For the process that the word names: moves on, and tells the waiters. */
void handle_pass(struct aio *self, uint32_t index, AO_t word);
/* Names this process in a word that names nobody. */
bool handle_take(struct aio *self, uint32_t index, AO_t word, enum aio_state state);

bool handle_may_run(const struct aio *self, uint32_t index, AO_t word);
/* These need a handle that this process has staged or taken. */
void handle_run(struct aio *self, uint32_t index);
void handle_complete(struct aio *self, uint32_t index, int result);
/* Completes a DONE handle, or has a worker do so. */
void handle_settle(struct aio *self, uint32_t index);
/* Queues a handle that this process has staged or taken, and tells no worker. */
void handle_queue(struct aio *self, uint32_t index, AO_t flags);

#endif
