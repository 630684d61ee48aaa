/* transaction.c - keeps locks until a commit or a rollback. */
#include "bufmgr/transaction.h"

#include "bufmgr/async.h"
#include "bufmgr/commit.h"
#include "bufmgr/deadlock.h"
#include "bufmgr/follow.h"
#include "bufmgr/page.h"
#include "bufmgr/wishes.h"

#include <stdio.h>

/* Editing may take as many again for shadows, which leaves half of the pool to everybody else. */
enum {
    POOL_SHARE = 4,
    LEAST_PAGES = 8
};

int
transaction_begin(struct bufmgr *self)
{
    if (self->transaction.open)
        return fail(EBUSY, "this backend is in a transaction already");
    if (!edit_log_is_empty(self->log))
        return fail(EBUSY, "this backend has open edits; commit them or roll them back first");
    if (unlikely(self->lost_to) && !(self->async && self->async->lost_at))
        deadlock_give_way(self);

    int status = unlikely(self->follow) ? follow_hold_still(self) : 0;

    self->transaction.open = status == 0;
    return status;
}

static uint32_t
most_pages(const struct bufmgr *self)
{
    return (uint32_t) max_u64(bufmgr_size(self) / POOL_SHARE, LEAST_PAGES);
}

/* It can be over the limit, if the pool has shrunk. */
static bool
is_full(const struct bufmgr *self)
{
    return self->transaction.pages >= most_pages(self);
}

static int
refuse_page(const struct bufmgr *self, page_tag tag)
{
    char what[128];

    (void) snprintf(what, sizeof what,
                    "a transaction may keep %u pages in this pool; split it, or raise shared_buffers",
                    most_pages(self));
    return fail_page(self, tag, E2BIG, what);
}

int
transaction_make_room(struct bufmgr *self, buffer_id buffer)
{
    if (unlikely(is_full(self)) && !bufmgr_is_end(self, buffer) && !transaction_kept(self, buffer))
        return refuse_page(self, word_load(&bufmgr_descriptor(self, buffer)->tag));

    int status = buffer_list_make_room(&self->transaction.kept);

    return status < 0 ? status : repeats_make_room(&self->repeats);
}

int
transaction_explain_pin(const struct pp_file *file, pp_block block, int status)
{
    return status == -ENOBUFS && is_full(file->bufmgr) ? refuse_page(file->bufmgr, file->first_tag | block)
                                                       : status;
}

static int
add_pin(struct bufmgr *self, buffer_id buffer)
{
    int status = transaction_make_room(self, buffer);

    if (status < 0 || (status = pin_buffer(self, buffer)) < 0)
        return status;
    buffer_list_add(&self->transaction.kept, buffer);
    self->transaction.pages += !bufmgr_is_end(self, buffer);
    return 0;
}

int
transaction_keep_slowly(struct bufmgr *self, buffer_id buffer, unsigned mode)
{
    unsigned kept = transaction_kept(self, buffer);

    if (kept == mode || kept == PP_EXCLUSIVE)
        return 0;

    int status = kept ? 0 : add_pin(self, buffer);

    if (status < 0)
        return status;

    struct repeat *repeat = repeats_probe(&self->repeats, buffer + 1);

    repeat->kept = mode;
    ++*(mode == PP_SHARED ? &repeat->shares : &repeat->exclusives);
    if (kept)
        content_unlock_shared(self, buffer);
    /* The caller's lock may be the exclusive one, and shared memory must show ours before that goes. */
    if (mode == PP_SHARED && !content_is_shared_by_me(self, buffer))
        lwlock_share_own(self->member, &bufmgr_descriptor(self, buffer)->lock, self->holder, buffer);
    return 0;
}

bool
transaction_keeps_any_of(const struct bufmgr *self, file_id file)
{
    const struct buffer_list *kept = &self->transaction.kept;

    for (uint32_t i = 0; i < kept->count; i++)
        if (bufmgr_file_of(self, kept->buffers[i]) == file)
            return true;
    return false;
}

/*
 * A pp_pwrite of a whole page does not read it, so its rollback leaves the buffer without contents. A handle
 * that the program has taken on it since then must show the old ones again. After
 * PP_ZERO only a shared one needs the read: an exclusive one can only be released, and pp_lock reads by
 * itself.
 */
static int
refill(struct bufmgr *self, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    struct pp_file *file = self->files;

    if (bufmgr_is_end(self, buffer) || (word_load(&descriptor->state) & BUFFER_VALID) ||
        (edit_is_spoiled(descriptor) && !content_is_shared_by_me(self, buffer)))
        return 0;
    while (file->id != bufmgr_file_of(self, buffer))
        file = file->next;
    self->member->defers_interrupts = true;

    int status = read_wait(file, buffer, 0);

    if (status < 0)
        word_set(&bufmgr_descriptor(self, buffer)->lock.word, LOCK_NOTE);
    self->member->defers_interrupts = false;
    return status;
}

static int
release_kept(struct bufmgr *self)
{
    struct transaction *transaction = &self->transaction;
    int status = 0;

    if (unlikely(self->async))
        wishes_forget_all(self, self->member->slot);
    for (uint32_t i = transaction->kept.count; i-- > 0;) {
        buffer_id buffer = transaction->kept.buffers[i];
        struct repeat *repeat = repeats_probe(&self->repeats, buffer + 1);
        unsigned mode = repeat->kept;

        repeat->kept = 0;
        if (repeat->pins == 0) {
            repeats_remove(&self->repeats, repeat);
        } else {
            int refilled = refill(self, buffer);

            status = refilled < 0 ? refilled : status;
        }
        page_release(self, buffer, mode);
    }
    if (unlikely(self->follow))
        follow_let_go(self, self->member->slot);
    self->member->gives_way = false;
    *transaction = (struct transaction){.birth = transaction->lost ? transaction->birth : 0,
                                        .kept = {transaction->kept.buffers, 0, transaction->kept.capacity}};
    return status;
}

int
transaction_commit(struct bufmgr *self)
{
    if (self->transaction.spoiled) {
        transaction_roll_back(self);
        return fail(ECANCELED, "a write in this transaction failed, so it was rolled back");
    }

    int status = commit_edits(self);

    self->transaction.lost = false;
    release_kept(self);
    return status;
}

int
transaction_roll_back(struct bufmgr *self)
{
    commit_roll_back(self);
    return self->transaction.open ? release_kept(self) : 0;
}
