/* clean.c - has the workers write dirty victims: one errand for each file, which can be left behind. */
#include "bufmgr/clean.h"

#include "bufmgr/async.h"
#include "shmem/bell.h"
#include "storage/stall.h"

enum {
    MOST_ERRANDS = 8,
    LOOK_FOR_STALL_MS = 10
};

struct errand {
    file_id file;
    aio_ref io;
};

static bool
has_errand(const struct errand *errands, uint32_t count, file_id file)
{
    for (uint32_t i = 0; i < count; i++)
        if (errands[i].file == file)
            return true;
    return false;
}

/*
 * Only an `essential` errand may take the slot's first handle, and only if there is no other. Our reads and
 * calls need that handle, so they would wait behind an errand that hangs in it.
 */
static int
start(struct bufmgr *self, aio_op op, struct errand *errand, bool essential, const buffer_id *buffers,
      uint32_t count)
{
    struct aio *aio = self->aio;
    int status = aio_acquire(aio, op, errand->file, &errand->io);

    if (status == -EAGAIN && essential)
        status = aio_acquire_first(aio, op, errand->file, &errand->io);
    if (status < 0)
        return status;

    struct aio_handle *handle = aio_handle(aio, errand->io);

    for (uint32_t i = 0; i < count && handle->count < aio->list_length; i++)
        if (clean_file_of(self, buffers[i]) == errand->file)
            aio_list(aio, aio_index(errand->io))[handle->count++] = buffers[i];
    aio_keep(aio, errand->io, true);
    aio_start(aio, errand->io, AIO_START_NOW);
    return 0;
}

static int
explain(const struct bufmgr *self, file_id file, int result)
{
    if (result == -ESTALE)
        return fail(ESTALE, "%s was changed from outside the pool", storage_name(self->storage, file));
    return fail_os(-result, "cannot write to %s", storage_name(self->storage, file));
}

/* An errand that we give up on is withdrawn if no worker has begun it, and otherwise ends without us. */
static int
finish(struct bufmgr *self, const struct errand *errand, file_id wanted)
{
    struct aio *aio = self->aio;
    int status;

    do
        status = aio_wait_unless_interrupted(
            aio, errand->io, errand->file == wanted ? NO_DEADLINE : clock_after_ms(LOOK_FOR_STALL_MS));
    while (status == -ETIMEDOUT && !stall_has_file(self->storage, errand->file));
    aio_keep(aio, errand->io, false);
    if (status == -ETIMEDOUT) {
        aio_abandon(aio, errand->io);
        return 0;
    }
    if (status < 0 || (status = aio_result(aio, errand->io)) == 0)
        return status;
    return explain(self, errand->file, status);
}

/* The next try of the call begins its search afresh, and would never get as far as a second, costlier errand.
 */
static int
start_or_listen(struct bufmgr *self, file_id file, const buffer_id *buffers, uint32_t count)
{
    struct async_errand *known = async_errand_for(self, file);
    struct errand errand = {.file = file};

    if (known->failure)
        return explain(self, known->file, known->failure);
    if (!known->io) {
        int status = start(self, OP_CLEAN_AT_ANY_COST, &errand, true, buffers, count);

        if (status < 0)
            return status;
        aio_keep(self->aio, errand.io, false);
        *known = (struct async_errand){.file = file, .io = errand.io};
    }
    return aio_wait(self->aio, known->io, NO_DEADLINE);
}

/* With PP_ASYNC. It gives a failure only if there is nothing left to hope for. */
static int
clean_without_waiting(struct bufmgr *self, const buffer_id *buffers, uint32_t count)
{
    struct errand seen[MOST_ERRANDS];
    uint32_t seen_count = 0;
    bool waits = false;
    int failure = 0;

    for (uint32_t i = 0; i < count && seen_count < MOST_ERRANDS; i++) {
        file_id file = clean_file_of(self, buffers[i]);

        if (file == NO_FILE || has_errand(seen, seen_count, file))
            continue;
        seen[seen_count++].file = file;

        int status = start_or_listen(self, file, buffers + i, count - i);

        if (status == 0)
            return 0;
        waits |= status == -EINPROGRESS;
        failure = status;
    }
    if (!waits)
        return failure;
    /* Nobody rings when a file turns out to be stalled, and other files' buffers would then do. */
    bell_ring_at(self->member, clock_after_ms(ASYNC_NET_MS));
    if (!stall_any(self->storage))
        async_note_congestion(self);
    return -EINPROGRESS;
}

int
clean_buffers(struct bufmgr *self, aio_op op, const buffer_id *buffers, uint32_t count, file_id wanted)
{
    struct errand errands[MOST_ERRANDS];
    struct first_error error;
    uint32_t started = 0;
    int status = 0;

    if (self->member->listens)
        return clean_without_waiting(self, buffers, count);
    error.status = 0;
    for (uint32_t i = 0; status == 0 && i < count && started < MOST_ERRANDS; i++) {
        errands[started].file = clean_file_of(self, buffers[i]);
        if (errands[started].file == NO_FILE || has_errand(errands, started, errands[started].file))
            continue;
        status = start(self, op, &errands[started], started == 0, buffers + i, count - i);
        started += status == 0;
    }
    first_error_note(&error, status == -EAGAIN ? 0 : status);
    for (uint32_t i = 0; i < started; i++)
        first_error_note(&error, finish(self, &errands[i], wanted));
    return first_error_raise(&error);
}
