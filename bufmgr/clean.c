/* clean.c - has the workers write dirty victims: one errand for each file, which can be left behind. */
#include "bufmgr/clean.h"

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

/* An errand that we give up on is withdrawn if no worker has begun it, and otherwise ends without us. */
static int
finish(struct bufmgr *self, const struct errand *errand, file_id wanted)
{
    struct aio *aio = self->aio;
    int status;

    do
        status = aio_wait(aio, errand->io,
                          errand->file == wanted ? NO_DEADLINE : clock_after_ms(LOOK_FOR_STALL_MS));
    while (status == -ETIMEDOUT && !stall_has_file(self->storage, errand->file));
    aio_keep(aio, errand->io, false);
    if (status == -ETIMEDOUT) {
        aio_abandon(aio, errand->io);
        return 0;
    }
    if (status < 0 || (status = aio_result(aio, errand->io)) == 0)
        return status;
    if (status == -ESTALE)
        return fail(ESTALE, "%s was changed from outside the pool",
                    storage_name(self->storage, errand->file));
    return fail_os(-status, "cannot write to %s", storage_name(self->storage, errand->file));
}

int
clean_buffers(struct bufmgr *self, aio_op op, const buffer_id *buffers, uint32_t count, file_id wanted)
{
    struct errand errands[MOST_ERRANDS];
    struct first_error error;
    uint32_t started = 0;
    int status = 0;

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
