/* page.c - a backend's work on whole pages. */
#include "bufmgr/page.h"

#include "bufmgr/edit_log.h"
#include "bufmgr/redo.h"
#include "storage/limits.h"

int
page_acquire_slowly(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                    buffer_id *buffer)
{
    int status = read_block(file, block, pin_flags, flags, buffer);

    if (status < 0 || !(flags & LOCK_MODES))
        return status;
    status = content_lock(file->bufmgr, *buffer, flags);
    if (status < 0)
        pin_release(file->bufmgr, *buffer);
    return status;
}

int
page_acquire_and_keep(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                      buffer_id *buffer)
{
    int status = page_acquire(file, block, flags, pin_flags, buffer);

    if (status < 0)
        return transaction_explain_pin(file, block, status);
    if ((status = transaction_keep(file->bufmgr, *buffer, content_mode(flags))) < 0)
        page_release(file->bufmgr, *buffer, content_mode(flags));
    return status;
}

static int
lock_and_blank(struct pp_file *file, buffer_id buffer, unsigned flags)
{
    struct bufmgr *self = file->bufmgr;
    int status = content_lock(self, buffer, flags);

    if (status < 0)
        return status;
    /* It is kept last, so that a call that has to wait after all leaves nothing new held. */
    if (!self->transaction.open || (status = transaction_make_room(self, buffer)) == 0)
        status = redo_prepare(file, buffer);
    while (status == 0 && (status = edit_begin_whole(self, buffer, flags & PP_ZERO)) > 0) {
        aio_ref io = bufmgr_io_of(self, buffer);

        status = io ? read_await_io(self, io) : 0;
    }
    if (status < 0)
        content_unlock_exclusive(self, buffer);
    return status < 0 ? status : transaction_keep(self, buffer, PP_EXCLUSIVE);
}

int
page_acquire_blank(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                   buffer_id *buffer)
{
    int status = pin_block(file, block, pin_flags, NULL, buffer);

    if (status < 0)
        return transaction_explain_pin(file, block, status);
    status = lock_and_blank(file, *buffer, flags);
    if (status < 0)
        pin_release(file->bufmgr, *buffer);
    return status;
}

int
page_check_limit(const struct pp_file *file, uint64_t end)
{
    const struct bufmgr *self = file->bufmgr;
    uint64_t written = min_u64(round_up(end, self->page_bytes), open_file_bytes(file));

    return limits_check(self->storage, file->id, max_u64(end, written));
}

int
page_peek_slowly(struct pp_file *file, pp_block block, buffer_id *buffer, AO_t *version)
{
    struct bufmgr *self = file->bufmgr;
    int status = read_block(file, block, 0, 0, buffer);

    if (status < 0)
        return status;
    /* Our own open edit is no reason to wait. The view then lasts until that is committed or rolled back. */
    while (status == 0 && ((*version = word_load(&bufmgr_descriptor(self, *buffer)->version)) & 1) &&
           !content_is_mine(self, *buffer))
        if ((status = content_await_edit(self, *buffer, 0, false)) == 0)
            status = read_wait(file, *buffer, 0); /* a follower's step can leave it without contents */
    bufmgr_allow_views(self, *buffer);
    pin_release(self, *buffer);
    return status;
}
