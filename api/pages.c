/* pages.c - the public calls on pages. */
#include "api/entry.h"
#include "bufmgr/edit_log.h"
#include "bufmgr/page.h"
#include "proc/backend.h"
#include "storage/page_check.h"

#include <string.h>

/* A pp_page, unpacked. */
struct held {
    struct bufmgr *bufmgr;
    struct pp_file *file;
    struct descriptor *descriptor;
    buffer_id buffer;
    bool exclusive, shared;
};

/*
 * -ESHUTDOWN leaves `held` usable. A copy of a page that was released is caught here unless the backend has
 * pinned its buffer again.
 */
static ALWAYS_INLINE int
unpack(const char *function, const pp_page *page, struct held *held)
{
    *held = (struct held){0};
    if (unlikely(!page || !page->opaque[PAGE_BUFMGR]))
        return fail_null(function);

    uint64_t hold = page->opaque[PAGE_HOLD];
    /* NOLINTBEGIN(performance-no-int-to-ptr): the public struct is plain words */
    struct bufmgr *bufmgr = (struct bufmgr *) page->opaque[PAGE_BUFMGR];

    *held = (struct held){bufmgr,
                          (struct pp_file *) page->opaque[PAGE_FILE],
                          bufmgr_descriptor(bufmgr, (buffer_id) hold),
                          (buffer_id) hold,
                          hold & HOLD_EXCLUSIVE,
                          hold >= HOLD_ONE_SHARE};
    /* NOLINTEND(performance-no-int-to-ptr) */

    int status = entry_check(bufmgr);
    AO_t bits = held->shared ? bufmgr->holder.pin | bufmgr->holder.share : bufmgr->holder.pin;

    if (unlikely(status != -ECHILD && ((AO_load(&bufmgr->holder.stripe[held->buffer]) & bits) != bits ||
                                       (held->exclusive && !content_is_mine(bufmgr, held->buffer)))))
        return fail(EINVAL, "%s: the page was already released or unlocked, through a copy", function);
    return status;
}

static ALWAYS_INLINE int
misuse(const struct held *held, const char *what)
{
    return fail_page(held->bufmgr, word_load(&held->descriptor->tag), EINVAL, what);
}

static int
pin_zeroed(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    buffer_id buffer;
    int status = flags & PP_SHARED ? fail_flags("pp_pin", flags) : entry_check_writable(file);

    flags |= flags & PP_CLEANUP ? 0 : PP_EXCLUSIVE;
    if (status < 0 || (status = page_acquire_blank(file, block, flags, 0, &buffer)) < 0)
        return status;
    memset(bufmgr_page(file->bufmgr, buffer), 0, file->bufmgr->page_bytes);
    entry_hand_out(file, block, buffer, flags, page);
    return 0;
}

static inline int
pin(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    if (unlikely(!file || !page))
        return fail_null("pp_pin");
    if (unlikely(!entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT | PP_ZERO)))
        return fail_flags("pp_pin", flags);
    if (unlikely(flags & PP_ZERO))
        return pin_zeroed(file, block, flags, page);

    buffer_id buffer;
    int status = entry_check(file->bufmgr);

    if (likely(status == 0) && likely((status = page_acquire(file, block, flags, 0, &buffer)) == 0))
        entry_hand_out(file, block, buffer, flags, page);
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
    int status = unpack(__func__, copy == page ? NULL : page, &held);

    if (!copy || copy == page)
        return fail(EINVAL, "pp_retain needs another pp_page for the copy");
    if (status == 0)
        status = repeats_add_pin(&held.bufmgr->repeats, held.buffer);
    if (status == 0)
        entry_hand_out(held.file, page->block, held.buffer, 0, copy);
    else
        *copy = (pp_page){0};
    return status;
}

int
pp_lock(pp_page *page, unsigned flags)
{
    struct held held;
    int status = unpack(__func__, page, &held);

    if (status < 0)
        return status;
    if (!(flags & LOCK_MODES) || !entry_flags_are_valid(flags, LOCK_MODES | PP_NOWAIT))
        return fail_flags(__func__, flags);
    /* Only a PP_ZERO page that was rolled back can be pinned and yet have no contents. */
    if (unlikely(!(word_load(&held.descriptor->state) & BUFFER_VALID)))
        status = read_wait(held.file, held.buffer, flags);
    if (status == 0 && !(held.shared && (flags & PP_SHARED)))
        status = content_lock(held.bufmgr, held.buffer, flags);
    if (status == 0)
        page->opaque[PAGE_HOLD] += entry_hold_for(flags);
    return status;
}

static ALWAYS_INLINE int
unlock_exclusive(const struct held *held)
{
    int status = 0;

    if (unlikely(edit_is_open(held->bufmgr, held->descriptor))) {
        edit_rollback(held->bufmgr);
        status = fail_page(held->bufmgr, word_load(&held->descriptor->tag), ECANCELED,
                           "it was let go with an open edit, so all open edits were rolled back");
    }
    content_unlock_exclusive(held->bufmgr, held->buffer);
    return status;
}

int
pp_unlock(pp_page *page)
{
    struct held held;
    int status = unpack(__func__, page, &held);

    if (status < 0)
        return status;
    if (!held.exclusive && !held.shared)
        return misuse(&held, "no lock was taken through this pin");
    if (held.exclusive && edit_is_spoiled(held.descriptor))
        return misuse(&held, "a PP_ZERO page that was rolled back can only be released");
    page->opaque[PAGE_HOLD] -= held.exclusive ? HOLD_EXCLUSIVE : HOLD_ONE_SHARE;
    if (held.exclusive)
        return unlock_exclusive(&held);
    if (page->opaque[PAGE_HOLD] < HOLD_ONE_SHARE)
        content_unlock_shared(held.bufmgr, held.buffer);
    return 0;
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
    if (held.shared) {
        page_release_shared(held.bufmgr, held.buffer);
    } else {
        int unlocked = held.exclusive ? unlock_exclusive(&held) : 0;

        status = unlocked < 0 ? unlocked : status;
        pin_release(held.bufmgr, held.buffer);
    }
    held.file->pages_out--;
    *page = (pp_page){0};
    return status;
}

int
pp_prefetch(pp_file *file, pp_block first, uint32_t count)
{
    int status = file ? entry_check(file->bufmgr) : fail_null(__func__);

    return status < 0 ? status : read_prefetch(file, first, count);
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
    buffer_id buffer;
    AO_t version = 0;

    if (status == 0 && (status = page_peek_slowly(file, block, &buffer, &version)) == 0)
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

static ALWAYS_INLINE int
check_edit(const struct held *held, pp_block block, size_t offset, size_t length)
{
    const struct bufmgr *self = held->bufmgr;
    size_t usable = self->page_bytes - (held->file->flags & PP_CHECKSUM ? PAGE_CHECKSUM_BYTES : 0);

    if (unlikely(held->file->flags & PP_RDONLY))
        return entry_check_writable(held->file);
    if (unlikely(!held->exclusive))
        return misuse(held, "an edit needs the exclusive lock");
    if (unlikely(edit_is_spoiled(held->descriptor)))
        return misuse(held, "a PP_ZERO page that was rolled back can only be released");
    if (unlikely(offset > usable || length > usable - offset))
        return misuse(held, "the edit runs past the end of the page, or into its checksum");
    if (unlikely((block << self->page_shift) + offset + length > word_load(&held->file->entry->bytes)))
        return fail_page(self, held->file->first_tag | block, ERANGE,
                         "the edit runs past the end of the file");
    return 0;
}

int
pp_edit(pp_page *page, size_t offset, size_t length, void **bytes)
{
    struct held held;
    int status = unpack(__func__, bytes ? page : NULL, &held);

    if (likely(status == 0) && likely((status = check_edit(&held, page->block, offset, length)) == 0))
        status = edit_begin(held.bufmgr, held.buffer, (uint32_t) offset, (uint32_t) length);
    if (likely(bytes))
        *bytes = status == 0 ? bufmgr_page(held.bufmgr, held.buffer) + offset : NULL;
    return status;
}

int
pp_commit(pp_backend *backend)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (unlikely(status == -ESHUTDOWN))
        edit_rollback(&backend->pool.bufmgr);
    return status < 0 ? status : edit_commit(&backend->pool.bufmgr);
}

int
pp_rollback(pp_backend *backend)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status == 0 || status == -ESHUTDOWN)
        edit_rollback(&backend->pool.bufmgr);
    return status;
}
