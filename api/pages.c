/* pages.c - the public calls on pages. */
#include "api/entry.h"
#include "bufmgr/async.h"
#include "bufmgr/commit.h"
#include "bufmgr/file_end.h"
#include "bufmgr/redo.h"
#include "storage/page_check.h"

#include <string.h>

/* A pp_page, unpacked. */
struct held {
    struct bufmgr *bufmgr;
    struct handle *handle;
};

static ALWAYS_INLINE struct held
held_by(const pp_page *page)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr): the public struct is plain words */
    return (struct held){(struct bufmgr *) page->opaque[PAGE_BUFMGR],
                         (struct handle *) page->opaque[PAGE_HANDLE]};
    /* NOLINTEND(performance-no-int-to-ptr) */
}

/* False if unpack() would fail. */
static ALWAYS_INLINE bool
unpack_quickly(const pp_page *page, struct held *held)
{
    if (unlikely(!page || !page->opaque[PAGE_BUFMGR]))
        return false;
    *held = held_by(page);
    return likely(entry_is_open(held->bufmgr)) && likely(held->handle->serial == page->opaque[PAGE_SERIAL]);
}

/* -ESHUTDOWN leaves `held` usable. */
static ALWAYS_INLINE int
unpack(const char *function, const pp_page *page, struct held *held)
{
    *held = (struct held){0};
    if (unlikely(!page || !page->opaque[PAGE_BUFMGR]))
        return fail_null(function);
    *held = held_by(page);

    int status = entry_check(held->bufmgr);

    if (unlikely(held->handle->serial != page->opaque[PAGE_SERIAL] && status != -ECHILD))
        return fail(EINVAL, "%s: the page was already released, through a copy", function);
    return status;
}

static ALWAYS_INLINE struct descriptor *
descriptor_of(const struct held *held)
{
    return bufmgr_descriptor(held->bufmgr, held->handle->buffer);
}

static ALWAYS_INLINE int
misuse(const struct held *held, const char *what)
{
    return fail_buffer(held->bufmgr, held->handle->buffer, EINVAL, what);
}

static int
acquire_zeroed(pp_file *file, pp_block block, unsigned flags, buffer_id *buffer)
{
    struct bufmgr *self = file->bufmgr;
    int status = entry_check_writable(file);

    if (status == 0 && block < open_file_blocks(file))
        status = page_check_limit(file, (block << self->page_shift) + 1);
    if (status == 0 && (status = page_acquire_blank(file, block, flags, 0, buffer)) == 0)
        memset(bufmgr_page(self, *buffer), 0, self->page_bytes);
    return status;
}

/* With PP_ZERO or PP_HOLD. */
static int
acquire_specially(pp_file *file, pp_block block, unsigned flags, buffer_id *buffer)
{
    int status = entry_check_hold("pp_pin", file->bufmgr, flags);

    if (status < 0)
        return status;
    do
        status = flags & PP_ZERO ? acquire_zeroed(file, block, flags, buffer)
                                 : page_acquire_and_keep(file, block, flags, 0, buffer);
    while (unlikely(status < 0) && (status = file_end_confirm(file, flags, status)) == FILE_END_TRY_AGAIN);
    return status;
}

static NEVER_INLINE int
acquire_without_waiting(pp_file *file, pp_block block, unsigned flags, buffer_id *buffer)
{
    int status = entry_check_hold("pp_pin", file->bufmgr, flags);

    if (status == 0 && (status = async_begin(file->bufmgr, flags)) == 0 && !(flags & PP_ZERO))
        status = async_admit(file, block);
    if (status == 0)
        status = flags & (PP_ZERO | PP_HOLD) ? acquire_specially(file, block, flags, buffer)
                                             : page_acquire(file, block, flags, 0, buffer);
    return async_end(file->bufmgr, status);
}

static inline int
pin(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    if (unlikely(!file || !page))
        return fail_null("pp_pin");
    if (unlikely(flags & PP_ZERO) && !(flags & PP_CLEANUP))
        flags |= PP_EXCLUSIVE;
    if (unlikely(!entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT | PP_ZERO | PP_HOLD | PP_ASYNC)))
        return fail_flags("pp_pin", flags);

    struct bufmgr *self = file->bufmgr;
    struct handle *handle = NULL;
    buffer_id buffer;
    int status = entry_check(self);

    if (unlikely(status < 0 || (status = handle_take_free(&self->handles, &handle)) < 0))
        return status;
    if (unlikely(flags & (PP_ZERO | PP_HOLD | PP_ASYNC))) {
        buffer_id special = NO_BUFFER; /* so that `buffer` can live in a register */

        status =
            (flags & PP_ASYNC ? acquire_without_waiting : acquire_specially)(file, block, flags, &special);
        buffer = special;
    } else {
        status = page_acquire(file, block, flags, 0, &buffer);
    }
    if (likely(status == 0))
        entry_hand_out(self, file, block, buffer, flags, handle, page);
    else
        handle_give_back(&self->handles, handle);
    return status;
}

static NEVER_INLINE int
pin_any_way(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    int status = pin(file, block, flags, page);

    if (unlikely(status < 0) && page)
        *page = (pp_page){0};
    return status;
}

static NEVER_INLINE int
let_go_and_pin_any_way(pp_file *file, pp_block block, unsigned flags, pp_page *page, buffer_id buffer)
{
    if (content_is_mine(file->bufmgr, buffer))
        content_unlock_exclusive(file->bufmgr, buffer);
    footprint_unpin(file->bufmgr, buffer, HOLDS_BOTH);
    return pin_any_way(file, block, flags, page);
}

/* A hit. It calls nothing that returns to it, and so has no registers to save. */
static ALWAYS_INLINE int
pin_quickly(pp_file *file, pp_block block, unsigned mode, pp_page *page)
{
    struct bufmgr *self = file->bufmgr;
    struct hit hit = {.bufmgr = self, file, block};

    if (unlikely(!entry_is_open(self)) || unlikely(!self->handles.free) || unlikely(!hit_pin(&hit, mode)))
        return pin_any_way(file, block, mode, page);
    if (unlikely(mode == PP_EXCLUSIVE && !lwlock_try_exclude(self->member, &hit.descriptor->lock)) ||
        unlikely(!hit_confirm(&hit, mode == PP_SHARED)))
        return let_go_and_pin_any_way(file, block, mode, page, hit.buffer);
    hit_count(&hit, MAX_USAGE);
    entry_hand_out(self, file, block, hit.buffer, mode, handle_take(&self->handles), page);
    return 0;
}

int
pp_pin(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    if (likely(file && page)) {
        if (likely(flags == PP_SHARED))
            return pin_quickly(file, block, PP_SHARED, page);
        if (flags == PP_EXCLUSIVE)
            return pin_quickly(file, block, PP_EXCLUSIVE, page);
    }
    return pin_any_way(file, block, flags, page);
}

int
pp_retain(const pp_page *page, pp_page *copy)
{
    struct held held;
    struct handle *handle = NULL;
    int status = unpack(__func__, copy == page ? NULL : page, &held);

    if (!copy || copy == page)
        return fail(EINVAL, "pp_retain needs another pp_page for the copy");
    if (status == 0 && (status = handle_take_free(&held.bufmgr->handles, &handle)) == 0 &&
        (status = pin_buffer(held.bufmgr, held.handle->buffer)) < 0)
        handle_give_back(&held.bufmgr->handles, handle);
    if (status == 0)
        entry_hand_out(held.bufmgr, held.handle->file, page->block, held.handle->buffer, 0, handle, copy);
    else
        *copy = (pp_page){0};
    return status;
}

/* A lock that adds nothing to the handle's own nests in it. An upgrade takes its place. */
static int
lock_handle(struct bufmgr *self, struct handle *handle, unsigned flags)
{
    unsigned held = handle->mode;
    unsigned wanted = content_mode(flags);
    int status = 0;

    if (!held)
        status = content_lock(self, handle->buffer, flags);
    else if (held == PP_EXCLUSIVE || wanted == PP_EXCLUSIVE)
        status = content_upgrade(self, handle->buffer, held, flags & PP_SHARED ? PP_EXCLUSIVE : flags);
    if (status < 0)
        return status;
    handle->depth = !held ? 1 : handle->depth + (held == PP_EXCLUSIVE || wanted == PP_SHARED);
    handle->mode = held == PP_EXCLUSIVE ? held : wanted;
    return 0;
}

static ALWAYS_INLINE int
lock_held(const struct held *held, unsigned flags)
{
    struct bufmgr *self = held->bufmgr;
    buffer_id buffer = held->handle->buffer;
    int status = 0;

    /* The transaction makes room first, so that nothing can fail once the lock is taken. */
    if (unlikely(flags & PP_HOLD) && ((status = entry_check_hold("pp_lock", self, flags)) < 0 ||
                                      (status = transaction_make_room(self, buffer)) < 0))
        return status;
    /* Only a page whose whole edit was rolled back can be pinned and yet have no contents. */
    if (unlikely(!(word_load(&descriptor_of(held)->state) & BUFFER_VALID)))
        status = read_wait(held->handle->file, buffer, flags);
    if (status == 0)
        status = lock_handle(self, held->handle, flags);
    return status == 0 && (flags & PP_HOLD) ? transaction_keep(self, buffer, content_mode(flags)) : status;
}

/* Those without the flag come here only to be refused. */
static NEVER_INLINE int
lock_without_waiting(struct held held, unsigned flags)
{
    if (!(flags & LOCK_MODES) || !entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT | PP_HOLD | PP_ASYNC))
        return fail_flags("pp_lock", flags);

    int status = async_begin(held.bufmgr, flags);

    return async_end(held.bufmgr, status < 0 ? status : lock_held(&held, flags));
}

int
pp_lock(pp_page *page, unsigned flags)
{
    struct held held;
    int status = unpack(__func__, page, &held);

    if (status < 0)
        return status;
    if (!(flags & LOCK_MODES) || !entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT | PP_HOLD))
        return lock_without_waiting(held, flags);
    return lock_held(&held, flags);
}

/* Before a handle gives up the exclusive lock. A transaction would keep that of an edited page. */
static ALWAYS_INLINE int
cancel_open_edit(const struct held *held)
{
    if (likely(!edit_is_open(descriptor_of(held))) || held->bufmgr->transaction.open)
        return 0;
    commit_roll_back(held->bufmgr);
    return fail_buffer(held->bufmgr, held->handle->buffer, ECANCELED,
                       "it was let go with an open edit, so all open edits were rolled back");
}

int
pp_unlock(pp_page *page)
{
    struct held held;
    int status = unpack(__func__, page, &held);

    if (status < 0)
        return status;

    struct handle *handle = held.handle;

    if (!handle->mode)
        return misuse(&held, "no lock was taken through this pin");
    if (handle->mode == PP_EXCLUSIVE && edit_is_spoiled(descriptor_of(&held)))
        return misuse(&held, "a PP_ZERO page that was rolled back can only be released");
    if (--handle->depth > 0)
        return 0;
    if (handle->mode == PP_EXCLUSIVE)
        status = cancel_open_edit(&held);
    content_unlock(held.bufmgr, handle->buffer, handle->mode);
    handle->mode = 0;
    return status;
}

static ALWAYS_INLINE void
give_back(struct bufmgr *self, struct handle *handle, pp_page *page)
{
    handle->file->pages_out--;
    handle_give_back(&self->handles, handle);
    *page = (pp_page){0};
}

static NEVER_INLINE int
release_any_way(pp_page *page)
{
    if (unlikely(page && !page->opaque[PAGE_BUFMGR])) {
        *page = (pp_page){0};
        return 0;
    }

    struct held held;
    int status = unpack("pp_release", page, &held);

    if (unlikely(status < 0 && status != -ESHUTDOWN))
        return status;

    buffer_id buffer = held.handle->buffer;
    unsigned mode = held.handle->mode;

    if (mode == PP_EXCLUSIVE && unlikely(cancel_open_edit(&held) < 0))
        status = -ECANCELED;
    give_back(held.bufmgr, held.handle, page);
    page_release(held.bufmgr, buffer, mode);
    return status;
}

int
pp_release(pp_page *page)
{
    struct held held;

    if (unlikely(!unpack_quickly(page, &held) || held.bufmgr->repeats.count > 0))
        return release_any_way(page);

    buffer_id buffer = held.handle->buffer;

    if (likely(held.handle->mode != PP_EXCLUSIVE)) {
        give_back(held.bufmgr, held.handle, page);
        footprint_unpin(held.bufmgr, buffer, HOLDS_BOTH);
        return 0;
    }
    if (unlikely(edit_is_open(descriptor_of(&held)) ||
                 !lwlock_try_disown(held.bufmgr->member, &descriptor_of(&held)->lock)))
        return release_any_way(page);
    give_back(held.bufmgr, held.handle, page);
    footprint_unpin(held.bufmgr, buffer, HOLDS_PIN);
    return 0;
}

int
pp_prefetch(pp_file *file, pp_block first, uint32_t count)
{
    int status = file ? entry_check(file->bufmgr) : fail_null(__func__);

    if (status < 0)
        return status;
    footprint_pass_through(file->bufmgr, file->id);
    status = read_prefetch(file, first, count);
    footprint_pass_through(file->bufmgr, NO_FILE);
    return status;
}

static inline pp_view
view_of(const char *bytes, const struct descriptor *descriptor, AO_t version)
{
    return (pp_view){bytes, {(uintptr_t) &descriptor->version, version}};
}

static NEVER_INLINE int
peek_slowly(pp_file *file, pp_block block, pp_view *view)
{
    int status = file && view ? entry_check(file->bufmgr) : fail_null("pp_peek");
    buffer_id buffer = NO_BUFFER;
    AO_t version = 0;

    if (status == 0) {
        footprint_pass_through(file->bufmgr, file->id);
        status = page_peek_slowly(file, block, &buffer, &version);
        footprint_pass_through(file->bufmgr, NO_FILE);
    }
    if (status == 0)
        *view = view_of(bufmgr_page(file->bufmgr, buffer), bufmgr_descriptor(file->bufmgr, buffer), version);
    else if (view)
        *view = (pp_view){0};
    return status;
}

int
pp_peek(pp_file *file, pp_block block, pp_view *view)
{
    if (unlikely(!file || !view || !entry_is_open(file->bufmgr) ||
                 block >= bufmgr_blocks(file->bufmgr, file->entry)))
        return peek_slowly(file, block, view);

    struct hit hit = {.bufmgr = file->bufmgr};
    page_tag tag = file->first_tag | block;

    if (unlikely(!(hit.descriptor = buftable_find(&hit.bufmgr->table, tag, &hit.buffer))))
        return peek_slowly(file, block, view);

    /* The tag again, after the version: by B3, that version is then of this page. */
    AO_t version = word_load(&hit.descriptor->version);

    if (unlikely(version & 1) || unlikely(word_load(&hit.descriptor->tag) != tag) ||
        unlikely(!bufmgr_may_be_viewed(hit.bufmgr, hit.buffer)))
        return peek_slowly(file, block, view);
    hit_count(&hit, MAX_USAGE);
    *view = view_of(bufmgr_page(hit.bufmgr, hit.buffer), hit.descriptor, version);
    return 0;
}

bool
pp_view_valid(const pp_view *view)
{
    barrier_read(); /* the caller's reads of the page come before ours of the version */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the public struct is plain words */
    return view && view->opaque[0] && AO_load((const AO_t *) view->opaque[0]) == view->opaque[1];
}

/* For an edit that is near the end of the file, or near the limit on its length. */
static int
check_reach(struct pp_file *file, pp_block block, uint64_t end)
{
    int status;

    do
        status = end > open_file_bytes(file)
                     ? fail_page(file->bufmgr, file->first_tag | block, ERANGE,
                                 "the edit runs past the end of the file")
                     : page_check_limit(file, max_u64(end, (block << file->bufmgr->page_shift) + 1));
    while ((status = file_end_confirm(file, 0, status)) == FILE_END_TRY_AGAIN);
    return status;
}

static ALWAYS_INLINE int
check_edit(const struct held *held, pp_block block, size_t offset, size_t length)
{
    const struct bufmgr *self = held->bufmgr;
    struct pp_file *file = held->handle->file;
    size_t usable = self->page_bytes - (file->flags & PP_CHECKSUM ? PAGE_CHECKSUM_BYTES : 0);
    uint64_t end = (block << self->page_shift) + offset + length;

    if (unlikely(file->flags & PP_RDONLY))
        return entry_check_writable(file);
    if (unlikely(held->handle->mode != PP_EXCLUSIVE))
        return misuse(held, "an edit needs the exclusive lock");
    if (unlikely(edit_is_spoiled(descriptor_of(held))))
        return misuse(held, "a PP_ZERO page that was rolled back can only be released");
    if (unlikely(offset > usable || length > usable - offset))
        return misuse(held, "the edit runs past the end of the page, or into its checksum");
    return page_is_inside(file, block) ? 0 : check_reach(file, block, end);
}

static NEVER_INLINE int
edit_any_way(pp_page *page, size_t offset, size_t length, void **bytes)
{
    struct held held;
    int status = unpack("pp_edit", bytes ? page : NULL, &held);

    if (likely(status == 0) && likely((status = check_edit(&held, page->block, offset, length)) == 0) &&
        likely((status = transaction_keep(held.bufmgr, held.handle->buffer, PP_EXCLUSIVE)) == 0) &&
        likely((status = redo_prepare(held.handle->file, held.handle->buffer)) == 0))
        status = edit_begin(held.bufmgr, held.handle->buffer, (uint32_t) offset, (uint32_t) length);
    if (likely(bytes))
        *bytes = status == 0 ? bufmgr_page(held.bufmgr, held.handle->buffer) + offset : NULL;
    return status;
}

/* Would edit_any_way() find nothing to refuse, to keep or to log? */
static ALWAYS_INLINE bool
is_plain_edit(const struct held *held, pp_block block, size_t offset, size_t length)
{
    const struct bufmgr *self = held->bufmgr;
    const struct pp_file *file = held->handle->file;
    size_t usable = self->page_bytes - (file->flags & PP_CHECKSUM ? PAGE_CHECKSUM_BYTES : 0);

    return likely(!(file->flags & (PP_RDONLY | PP_LOGGED))) && likely(!self->transaction.open) &&
           likely(held->handle->mode == PP_EXCLUSIVE) && likely(!edit_is_spoiled(descriptor_of(held))) &&
           likely(offset <= usable) && likely(length <= usable - offset) && page_is_inside(file, block);
}

int
pp_edit(pp_page *page, size_t offset, size_t length, void **bytes)
{
    struct held held;

    if (unlikely(!bytes) || !unpack_quickly(page, &held) ||
        !is_plain_edit(&held, page->block, offset, length) ||
        !edit_is_first_and_fits(held.bufmgr, held.handle->buffer, (uint32_t) length))
        return edit_any_way(page, offset, length, bytes);
    *bytes = bufmgr_page(held.bufmgr, held.handle->buffer) + offset;
    return edit_begin_first(held.bufmgr, held.handle->buffer, (uint32_t) offset, (uint32_t) length);
}
