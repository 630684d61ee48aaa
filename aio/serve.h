/* serve.h - a worker's side of the queues. */
#ifndef AIO_SERVE_H
#define AIO_SERVE_H

#include "aio/aio.h"

/* Does some of the work in the queues that this worker serves, or minds its ring. False if there was none. */
bool aio_serve(struct aio *self);
bool aio_has_work(const struct aio *self);
/* Before long work of another kind: ends the I/O in this worker's ring, and leaves the queues to others. */
void aio_step_aside(struct aio *self);

#endif
