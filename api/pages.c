/* pages.c - the public calls on pages. */
#include "api/entry.h"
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

/* -ESHUTDOWN leaves `held` usable. */
static ALWAYS_INLINE int
unpack(const char *function, const pp_page *page, struct held *held)
{
    *held = (struct held){0};
    if (unlikely(!page || !page->opaque[PAGE_BUFMGR]))
        return fail_null(function);
    /* NOLINTBEGIN(performance-no-int-to-ptr): the public struct is plain words */
    *held = (struct held){(struct bufmgr *) page->opaque[PAGE_BUFMGR],
                          (struct handle *) page->opaque[PAGE_HANDLE]};
    /* NOLINTEND(performance-no-int-to-ptr) */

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

static inline int
pin(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    if (unlikely(!file || !page))
        return fail_null("pp_pin");
    if (unlikely(flags & PP_ZERO) && !(flags & PP_CLEANUP))
        flags |= PP_EXCLUSIVE;
    if (unlikely(!entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT | PP_ZERO | PP_HOLD)))
        return fail_flags("pp_pin", flags);

    struct bufmgr *self = file->bufmgr;
    struct handle *handle = NULL;
    buffer_id buffer;
    int status = entry_check(self);

    if (unlikely(status < 0 || (status = handle_take_free(&self->handles, &handle)) < 0))
        return status;
    if (unlikely(flags & (PP_ZERO | PP_HOLD))) {
        buffer_id special = NO_BUFFER; /* so that `buffer` can live in a register */

        status = acquire_specially(file, block, flags, &special);
        buffer = special;
    } else {
        status = page_acquire(file, block, flags, 0, &buffer);
    }
    if (likely(status == 0))
        entry_hand_out(file, block, buffer, flags, handle, page);
    else
        handle_give_back(&self->handles, handle);
    return status;
}

int
pp_pin(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    int status = pin(file, block, flags, page);

    if (unlikely(status < 0) && page)
        *page = (pp_page){0};
    return status;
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
        entry_hand_out(held.handle->file, page->block, held.handle->buffer, 0, handle, copy);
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

int
pp_lock(pp_page *page, unsigned flags)
{
    struct held held;
    int status = unpack(__func__, page, &held);

    if (status < 0)
        return status;
    if (!(flags & LOCK_MODES) || !entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT | PP_HOLD))
        return fail_flags(__func__, flags);

    struct bufmgr *self = held.bufmgr;
    buffer_id buffer = held.handle->buffer;

    /* The transaction makes room first, so that nothing can fail once the lock is taken. */
    if (unlikely(flags & PP_HOLD) && ((status = entry_check_hold(__func__, self, flags)) < 0 ||
                                      (status = transaction_make_room(self, buffer)) < 0))
        return status;
    /* Only a page whose whole edit was rolled back can be pinned and yet have no contents. */
    if (unlikely(!(word_load(&descriptor_of(&held)->state) & BUFFER_VALID)))
        status = read_wait(held.handle->file, buffer, flags);
    if (status == 0)
        status = lock_handle(self, held.handle, flags);
    return status == 0 && (flags & PP_HOLD) ? transaction_keep(self, buffer, content_mode(flags)) : status;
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

int
pp_release(pp_page *page)
{
    if (unlikely(page && !page->opaque[PAGE_BUFMGR])) {
        *page = (pp_page){0};
        return 0;
    }

    struct held held;
    int status = unpack(__func__, page, &held);

    if (unlikely(status < 0 && status != -ESHUTDOWN))
        return status;

    buffer_id buffer = held.handle->buffer;
    unsigned mode = held.handle->mode;

    if (mode == PP_EXCLUSIVE && unlikely(cancel_open_edit(&held) < 0))
        status = -ECANCELED;
    held.handle->file->pages_out--;
    handle_give_back(&held.bufmgr->handles, held.handle);
    *page = (pp_page){0};
    page_release(held.bufmgr, buffer, mode);
    return status;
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

static inline void
hand_out_view(const struct bufmgr *self, buffer_id buffer, AO_t version, pp_view *view)
{
    *view = (pp_view){bufmgr_page(self, buffer),
                      {(uintptr_t) &bufmgr_descriptor(self, buffer)->version, version}};
}

static __attribute__((noinline)) int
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
        hand_out_view(file->bufmgr, buffer, version, view);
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

    const struct bufmgr *self = file->bufmgr;
    page_tag tag = file->first_tag | block;
    buffer_id buffer = buftable_lookup(&self->table, tag);

    if (unlikely(buffer == NO_BUFFER))
        return peek_slowly(file, block, view);

    /* The tag again, after the version: by B3, that version is then of this page. */
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t version = word_load(&descriptor->version);

    if (unlikely((version & 1) || word_load(&descriptor->tag) != tag))
        return peek_slowly(file, block, view);
    descriptor_count_use(descriptor, MAX_USAGE);
    member_count(self->member, COUNT_HITS, 1);
    hand_out_view(self, buffer, version, view);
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
    if (unlikely(end > word_load(&file->entry->bytes) ||
                 (block + 1) << self->page_shift > word_load(&file->entry->limit)))
        return check_reach(file, block, end);
    return 0;
}

int
pp_edit(pp_page *page, size_t offset, size_t length, void **bytes)
{
    struct held held;
    int status = unpack(__func__, bytes ? page : NULL, &held);

    if (likely(status == 0) && likely((status = check_edit(&held, page->block, offset, length)) == 0) &&
        likely((status = transaction_keep(held.bufmgr, held.handle->buffer, PP_EXCLUSIVE)) == 0) &&
        likely((status = redo_prepare(held.handle->file, held.handle->buffer)) == 0))
        status = edit_begin(held.bufmgr, held.handle->buffer, (uint32_t) offset, (uint32_t) length);
    if (likely(bytes))
        *bytes = status == 0 ? bufmgr_page(held.bufmgr, held.handle->buffer) + offset : NULL;
    return status;
}
