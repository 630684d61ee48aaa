/*
 * io.h - getting a handle, starting its I/O, and waiting for the end. Whoever waits does what it can of it.
 * In a call with PP_ASYNC nothing here waits: see listen.h.
 */
#ifndef AIO_IO_H
#define AIO_IO_H

#include "aio/aio.h"

/* The slot's first handle is for what its process waits for at once, so that one is always to be had. */
int aio_acquire_first(struct aio *self, aio_op op, file_id file, aio_ref *ref);
/* That one even under PP_ASYNC, since the slot's page of arguments goes with it. */
int aio_acquire_for_call(struct aio *self, aio_op op, file_id file, aio_ref *ref);
/* Another one. If all are busy it helps for a moment, and then gives -EAGAIN with no message. */
int aio_acquire(struct aio *self, aio_op op, file_id file, aio_ref *ref);

enum aio_start {
    AIO_START_NOW,     /* the caller is about to wait for it */
    AIO_START_IF_SLOW, /* in the background, unless the kernel's cache can serve it at once */
    AIO_START_BACKGROUND,
    AIO_START_BY_WORKER, /* the kernel has it, and a worker on a spare processor can do the copying */
};

/* Would AIO_START_BY_WORKER take a processor that no backend wants? */
bool aio_has_spare_processor(const struct aio *self);
void aio_start(struct aio *self, aio_ref ref, enum aio_start how);
/* Completes it with -ECANCELED if nobody has begun it. */
void aio_abandon(struct aio *self, aio_ref ref);
/* Does a handle that this process has staged or taken, here and now. */
void aio_run(struct aio *self, uint32_t index);

/* Finishes it, or sees it finished. -ETIMEDOUT has no message. */
int aio_wait(struct aio *self, aio_ref ref, uint64_t deadline);
/* The same, but pp_interrupt ends it too. The caller uses that up, with wait_check_interrupt(). */
int aio_wait_unless_interrupted(struct aio *self, aio_ref ref, uint64_t deadline);
/* Takes those that have finished off the list. True if there were any. */
bool aio_strike_finished(const struct aio *self, aio_ref *refs, uint32_t *count);
/*
 * Works towards the end of an own I/O, but returns when an own one on the list ends too, and strikes that
 * off. False if nothing happened for a while.
 */
bool aio_wait_for_any(struct aio *self, aio_ref ref, aio_ref *others, uint32_t *count);
/* Completes what has ended in this process's ring. */
void aio_poll(struct aio *self);

#endif
