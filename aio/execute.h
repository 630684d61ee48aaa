/*
 * execute.h - a call's page of arguments, and the worker's side of it.
 *
 * If the worker dies, the call is run again from `phase`. A worker never waits long inside a call for what a
 * backend may hold, or for another call: it answers -EAGAIN, and the caller waits and calls again.
 */
#ifndef AIO_EXECUTE_H
#define AIO_EXECUTE_H

#include "aio/claim.h"
#include "base/error.h"

struct call {
    /* The caller's, while the handle is staged. */
    aio_ref ref;
    uint64_t amount;
    file_id file;
    unsigned flags;
    uint64_t ticket; /* orders the calls on names: see worker/names.c */
    file_id synced;  /* the last file that it synced because the worker asked */

    /* The worker's. */
    AO_t phase; /* 0 until it has done something that must be seen through */
    uint64_t answer;
    file_id subject, victim;
    aio_ref blocker;    /* with -EAGAIN: to wait for first */
    file_id needs_sync; /* with -EAGAIN: to sync first */
    uint32_t pause_ms;  /* with -EAGAIN and neither of those: how long to leave the file to others first */
    AO_t logs;          /* it may put records into the write-ahead log, so a checkpoint must wait for it */
    uint64_t notes[8];  /* what it found before it began, for a worker that runs it again */
    uint64_t memo[2];   /* zeros at the first try, and kept from one try to the next */

    char paths[2][PATH_BYTES]; /* the caller's; empty if it gave none */
    char message[ERROR_MESSAGE_BYTES];
};

static inline struct call *
call_of(const struct aio *self, uint32_t slot)
{
    return &self->calls[slot];
}

int call_execute(struct aio *self, uint32_t index);

/* These claim what a call finds only as it runs. -EAGAIN if another call has it. */
int call_claim(struct aio *self, struct call *call, file_id file);
int call_claim_key(struct aio *self, struct call *call, unsigned place, uint64_t key);

/* Must that handle's call be seen through? `word` is the handle's. */
bool call_is_begun(const struct aio *self, uint32_t index, AO_t word);
bool call_any_begun(const struct aio *self);

#endif
