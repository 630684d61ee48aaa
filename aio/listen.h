/*
 * listen.h - what io.h does in a call with PP_ASYNC. Such a caller must not enter the kernel for a file, not
 * even to open it. So it leaves every I/O to the workers, and where it would wait it listens (shmem/bell.h).
 */
#ifndef AIO_LISTEN_H
#define AIO_LISTEN_H

#include "aio/aio.h"

/* Does what it can at once, and sees that the rest will be done. */
void aio_urge(struct aio *self, uint32_t index);
/* 0 if it has finished, and otherwise -EINPROGRESS with no message. */
int aio_listen(struct aio *self, aio_ref ref);
/* The same for a handle. It is never the slot's first, which the program's next blocking call will need. */
int aio_acquire_or_listen(struct aio *self, aio_op op, file_id file, aio_ref *ref);

/* Of an own I/O: has it finished, with its result still in the handle? */
bool aio_has_result(const struct aio *self, aio_ref ref);

#endif
