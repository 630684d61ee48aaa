/*
 * call.h - file operations that a worker does for another process, so that no death leaves half of one.
 *
 * A call uses its caller's first handle, and a page of arguments beside it. If the worker dies, the call is
 * run again from `phase`. A worker never waits long inside one for what a backend may hold: it answers
 * -EAGAIN, and the caller waits and calls again.
 *
 * A call that changes a file's length or drops its pages needs the file's claim. That is a reference to the
 * call's handle in the file's `operation` word, so it survives its worker, and is given up by finishing. The
 * caller takes it before any worker hears of the call: whoever outlives the caller comes after its truncate.
 */
#ifndef AIO_CALL_H
#define AIO_CALL_H

#include "aio/aio.h"
#include "base/error.h"

/* What a claim holds back, besides other claims. */
#define HOLD_PINS ((AO_t) 1 << 63)
#define HOLD_WRITES ((AO_t) 1 << 62)
#define ANY_CLAIM AIO_REF_TAG

struct request {
    enum aio_op op;
    file_id file; /* or NO_FILE */
    unsigned flags;
    uint64_t amount;
    const char *path, *second_path;
    const uint32_t *buffers; /* `amount` of them */
};

struct call {
    /* The caller's, while the handle is staged. */
    aio_ref ref;
    uint64_t amount;
    file_id file;
    unsigned flags;
    file_id synced; /* the last file that it synced because the worker asked */

    /* The worker's. */
    AO_t phase; /* 0 until it has done something that must be seen through */
    uint64_t answer;
    file_id subject, victim;
    aio_ref blocker;    /* with -EAGAIN: to wait for first */
    file_id needs_sync; /* with -EAGAIN: to sync first */
    uint32_t pause_ms;  /* with -EAGAIN and neither of those: how long to leave the file to others first */
    uint64_t memo[2];   /* zeros at the first try, and kept from one try to the next */

    char paths[2][PATH_BYTES];
    char message[ERROR_MESSAGE_BYTES];
};

/* Has it done, and waits. The answer is in call_of() until the next call. */
int call_make(struct aio *self, const struct request *request);

static inline struct call *
call_of(const struct aio *self, uint32_t slot)
{
    return &self->calls[slot];
}

/* The unfinished operation that holds back any of `holds` on the file, or 0. */
aio_ref call_holding(const struct aio *self, file_id file, AO_t holds);
int call_await_holder(struct aio *self, file_id file, AO_t holds);

/* For workers. */
int call_execute(struct aio *self, uint32_t index);
/* Claims a file that the call finds only as it runs. -EAGAIN if another has the claim. */
int call_claim(struct aio *self, struct call *call, file_id file);
/* Is a call under way that must be seen through? */
bool call_any_begun(const struct aio *self);
/* Sees through the calls on that queue that a dead worker had begun. Comes before any new one. */
void call_resume_begun(struct aio *self, enum aio_queue queue);

#endif
