/* file_end.c - the lock on a file's size. */
#include "bufmgr/file_end.h"

#include "bufmgr/edit_log.h"
#include "bufmgr/page.h"

int
file_end_acquire(struct pp_file *file, unsigned flags)
{
    struct bufmgr *self = file->bufmgr;
    buffer_id end = bufmgr_end_of(self, file->id);
    int status = pin_buffer(self, end);

    if (status == 0 && (status = content_lock(self, end, flags)) < 0)
        pin_release(self, end);
    return status;
}

int
file_end_keep(struct pp_file *file, unsigned flags)
{
    struct bufmgr *self = file->bufmgr;
    buffer_id end = bufmgr_end_of(self, file->id);
    unsigned mode = content_mode(flags);
    unsigned kept = transaction_kept(self, end);

    if (kept == mode || kept == PP_EXCLUSIVE)
        return 0;

    /* The first look spares a truncate that is under way a needless -EBUSY. The second is what counts. */
    int status = call_await_holder(self->aio, file->id, HOLD_END);

    if (status < 0 || (status = file_end_acquire(file, flags)) < 0)
        return status;
    status = call_await_holder(self->aio, file->id, HOLD_END);
    if (status == 0)
        status = transaction_keep(self, end, mode);
    page_release(self, end, mode);
    return status;
}

int
file_end_confirm(struct pp_file *file, unsigned flags, int status)
{
    struct bufmgr *self = file->bufmgr;

    if (status != -ERANGE || !self->transaction.open || transaction_kept(self, bufmgr_end_of(self, file->id)))
        return status;
    status = file_end_keep(file, PP_SHARED | (flags & PP_NOWAIT));
    return status < 0 ? status : FILE_END_TRY_AGAIN;
}

/* It takes the lock only if it has to wait for it, so a caller who is stopped holds up no other extend. */
int
file_end_extend(struct pp_file *file, uint32_t count)
{
    struct bufmgr *self = file->bufmgr;
    buffer_id end = bufmgr_end_of(self, file->id);
    struct request extend = {.op = OP_EXTEND, .file = file->id, .amount = count};

    if (content_is_mine(self, end) && edit_is_open(bufmgr_descriptor(self, end)))
        return fail(EBUSY, "%s: pp_extend cannot follow this transaction's own growth", open_file_name(file));

    int status = call_make(self->aio, &extend);

    if (status != -ETXTBSY)
        return status;
    footprint_pass_through(self, self->transaction.open ? NO_FILE : file->id);
    if ((status = file_end_acquire(file, PP_EXCLUSIVE)) == 0) {
        status = call_make(self->aio, &extend);
        page_release(self, end, PP_EXCLUSIVE);
    }
    footprint_pass_through(self, NO_FILE);
    return status;
}

/* If the caller has died, others may have taken the end since. The extend is then dropped. */
int
file_end_check_free(const struct bufmgr *self, const struct call *call)
{
    buffer_id end = bufmgr_end_of(self, call->file);
    uint32_t caller = aio_owner(self->aio, aio_index(call->ref));
    uint32_t owner = lwlock_owner(&bufmgr_descriptor(self, end)->lock);
    struct holder holder = holder_of(&self->holders, caller);

    if (owner == caller + 1 || (!owner && !holders_any(&self->holders, end, HOLDERS_SHARES, &holder)))
        return 0;
    return fail(ETXTBSY, "another backend holds the end of %s", storage_name(self->storage, call->file));
}
