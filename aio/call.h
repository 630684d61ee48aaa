/*
 * call.h - has a worker do a file operation, so that no death of the caller leaves half of one.
 *
 * A call uses its caller's first handle, and the page of arguments in execute.h. The caller takes the call's
 * claim before any worker hears of it. So if the caller is killed during a truncate, whoever learns of that
 * death already finds the claim, and comes after the truncate.
 */
#ifndef AIO_CALL_H
#define AIO_CALL_H

#include "aio/execute.h"
#include "aio/io.h"

struct request {
    aio_op op;
    file_id file; /* or NO_FILE */
    unsigned flags;
    uint64_t amount;
    const char *path, *second_path;
    aio_op sync_op; /* how to sync a file, should the worker ask for that first */
    /* If that sync fails the worker can turn to another file, so the call goes on. */
    bool has_choice_of_syncs;
};

/* Has it done, and waits. The answer is in call_of() until the next call. */
int call_make(struct aio *self, const struct request *request);

/*
 * Under PP_ASYNC: takes the call one step on, and gives -EINPROGRESS where call_make() would wait. After 0,
 * see whether it is still needed. `begun` is 0 at first, and is kept from step to step. A call that is given
 * up ends by itself, as a dead caller's does. Only for operations that have no memo and ask for no sync.
 */
int call_pursue(struct aio *self, const struct request *request, aio_ref *begun);

/* Waits until no claim on the file holds off any of `holds`. */
int call_await_holder(struct aio *self, file_id file, AO_t holds);

#endif
