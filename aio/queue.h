/*
 * queue.h - the submission queues: a bit for each handle that wants a worker's attention.
 *
 * The handle's word says what is to be done. The bit only says where to look, so one too many is harmless,
 * and one that a dying worker took down is put back by the launcher.
 */
#ifndef AIO_QUEUE_H
#define AIO_QUEUE_H

#include "aio/aio.h"

static inline enum aio_queue
queue_of(const struct aio *self, uint32_t index)
{
    return (enum aio_queue) AO_char_load(&self->handles[index].queue);
}

/* Sets the bit and sees that a worker will come. Unless it is urgent, one that is busy with reads will do.
 */
void queue_post(struct aio *self, uint32_t index, bool urgent);
/* Sets the bit and wakes nobody. */
void queue_mark(struct aio *self, uint32_t index);
bool queue_is_posted(const struct aio *self, uint32_t index);
void queue_wake_worker(const struct aio *self, enum aio_queue queue, bool urgent);

/* The first worker that shows WAIT_READS, or UINT32_MAX. */
uint32_t queue_attentive_worker(const struct aio *self);

bool queue_is_served_by(enum role role, enum aio_queue queue);
/* Does this worker serve it? */
bool queue_is_mine(const struct aio *self, enum aio_queue queue);
bool queue_is_empty(const struct aio *self, enum aio_queue queue);
/* Takes one bit down. It goes round the slots, so that none is starved. */
bool queue_take(struct aio *self, enum aio_queue queue, uint32_t *index);

#endif
