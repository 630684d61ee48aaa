/* method.h - the two ways in which a transfer reaches the kernel: plain system calls, and a ring. */
#ifndef AIO_METHOD_H
#define AIO_METHOD_H

#include "aio/aio.h"

/* These three take a handle that this process holds. */

/* Does it here. With `only_if_cached`, returns false and keeps the handle rather than wait for the disk. */
bool sync_method_perform(struct aio *self, uint32_t index, bool only_if_cached);
/* Asks the kernel to read ahead, and leaves the handle to the first process that waits for it. */
void sync_method_defer(struct aio *self, uint32_t index);
/* False, and keeps the handle, if this process has no ring or no room in it. */
bool uring_method_start(struct aio *self, uint32_t index);

/* The rest name a ring by the slot that submits to it. */

bool uring_method_may_reap(const struct aio *self, uint32_t ring_slot);
/* Never sleeps. Returns whether it found that anything had ended. */
bool uring_method_reap(struct aio *self, uint32_t ring_slot);
/* Returns once something may have ended in the ring: at once if `ref` has left it, or with 0 if it is empty.
 */
void uring_method_await(struct aio *self, uint32_t ring_slot, aio_ref ref, uint64_t deadline);
/* For a process that is gone: queues what it never submitted, and frees the ring that it was reaping. */
void uring_method_reclaim(struct aio *self, uint32_t slot);

#endif
