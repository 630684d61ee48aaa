/* file_end.c - the lock on a file's size. */
#include "bufmgr/file_end.h"

#include "bufmgr/commit.h"
#include "bufmgr/page.h"
#include "bufmgr/redo.h"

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

bool
file_end_is_locked(const struct bufmgr *self, file_id file)
{
    buffer_id end = bufmgr_end_of(self, file);

    return lwlock_owner(&bufmgr_descriptor(self, end)->lock) || bufmgr_is_shared_by_other(self, end, NO_SLOT);
}

static bool
is_growing_unlocked(const struct bufmgr *self, buffer_id end)
{
    if (likely(!bufmgr_is_pinned_by_other(self, end, self->member->slot)))
        return false;
    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
        if (holders_include(&self->holders, end, HOLDS_PIN, slot) &&
            word_load(&edit_log_of(self, slot)->growing) == bufmgr_file_of(self, end) + 1)
            return true;
    return false;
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
    if ((status = call_await_holder(self->aio, file->id, HOLD_END)) == 0 &&
        (status = content_watch(self, end, flags, is_growing_unlocked)) == 0)
        status = transaction_keep(self, end, mode);
    page_release(self, end, mode);
    return status;
}

static int
grow_under_lock(struct pp_file *file, uint64_t bytes)
{
    int status = redo_prepare(file, bufmgr_end_of(file->bufmgr, file->id));

    return status < 0 ? status : edit_grow_file(file->bufmgr, file->id, bytes);
}

int
file_end_grow(struct pp_file *file, uint64_t bytes)
{
    int status = file_end_keep(file, PP_EXCLUSIVE);

    return status < 0 ? status : grow_under_lock(file, bytes);
}

static int
lock_grow_and_commit(struct pp_file *file, uint64_t bytes)
{
    struct bufmgr *self = file->bufmgr;
    int status = file_end_acquire(file, PP_EXCLUSIVE);
    bool has_end = status == 0;

    if (has_end && (status = grow_under_lock(file, bytes)) == 0)
        status = commit_edits(self);
    else
        commit_roll_back(self);
    if (has_end)
        page_release(self, bufmgr_end_of(self, file->id), PP_EXCLUSIVE);
    return status;
}

int
file_end_grow_and_commit(struct pp_file *file, uint64_t bytes)
{
    struct bufmgr *self = file->bufmgr;
    buffer_id end = bufmgr_end_of(self, file->id);

    word_store(&self->log->growing_to, bytes);
    word_store(&self->log->growing, file->id + 1);
    footprint_pin(self, end);

    bool is_free = !file_end_is_locked(self, file->id);
    int status = is_free ? commit_edits(self) : 0;

    word_store(&self->log->growing, 0);
    footprint_unpin(self, end, HOLDS_PIN);
    barrier_full();
    wake_flagged(self->member, &bufmgr_descriptor(self, end)->lock.word, LOCK_WATCHERS,
                 wait_key_of(WAIT_EDIT, end));
    return is_free ? status : lock_grow_and_commit(file, bytes);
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

    if (owner == caller + 1 || (!owner && !bufmgr_is_shared_by_other(self, end, caller)))
        return 0;
    return fail(ETXTBSY, "another backend holds the end of %s", storage_name(self->storage, call->file));
}
