/* method.h - the ways in which a read or write reaches the kernel. Each takes a handle that this process
 * holds. */
#ifndef AIO_METHOD_H
#define AIO_METHOD_H

#include "aio/aio.h"

/*
 * Prepares the transfer. False if the handle has been dealt with: completed, because there was nothing to do
 * or it cannot be done, or left to the workers.
 */
bool method_prepare(struct aio *self, uint32_t index, bool lasting, struct transfer *transfer);

/* Does it here. With `only_if_cached`, returns false and keeps the handle if that means waiting for the disk.
 */
bool sync_method_perform(struct aio *self, uint32_t index, bool only_if_cached);
/* Asks the kernel to read ahead, and leaves the handle to the first process that waits for it. */
void sync_method_defer(struct aio *self, uint32_t index);

void worker_method_start(struct aio *self, uint32_t index, bool urgent);

/* False, and keeps the handle, if this process has no ring or no room in it. */
bool uring_method_start(struct aio *self, uint32_t index);
/* The ring that holds a handle in this state, if this process may reap it. */
struct ring *uring_method_ring(const struct aio *self, AO_t word);
/* Returns whether anything had ended. */
bool uring_method_reap(struct aio *self, struct ring *ring);
/* Reaps, after sleeping in the kernel for a short while if nothing has ended. */
void uring_method_await(struct aio *self, struct ring *ring, aio_ref ref);
/* Queues again what was put in the slot's ring and never submitted. */
void uring_method_take_back(struct aio *self, uint32_t slot);

#endif
