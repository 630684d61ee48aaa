/* serve.h - a worker's side of the queues. */
#ifndef AIO_SERVE_H
#define AIO_SERVE_H

#include "aio/aio.h"

/* Does some of the work in the queues that this worker serves, or minds its ring. False if there was none. */
bool aio_serve(struct aio *self);
bool aio_has_work(const struct aio *self);
/* Before long work of another kind: leaves the queues to others, and what does not end soon in its ring. */
void aio_step_aside(struct aio *self);
/* Before it exits: the same, but it sees all in its ring through. */
void aio_retire(struct aio *self);
/* For the heir: sees through the calls that dead workers had begun. */
void aio_resume_begun_calls(struct aio *self);

/* For a worker that has its own way of doing operations, and may keep many at a time. */
bool aio_take(struct aio *self, enum aio_queue queue, uint32_t *index);
/* Ends one that it has taken, or staged. */
void aio_finish(struct aio *self, uint32_t index, int result);

#endif
