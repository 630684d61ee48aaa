/* write.c - one write of a run of neighbouring pages. */
#include "bufmgr/write.h"

#include "bufmgr/edit_log.h"
#include "storage/descriptors.h"
#include "storage/outside.h"
#include "storage/page_check.h"
#include "storage/sync.h"
#include "wal/await.h"

#include <sys/mman.h>

enum {
    TRIES_BEFORE_ASKING = 2
};

static size_t
bounce_bytes(const struct bufmgr *self)
{
    return (size_t) self->bounce_pages << self->page_shift;
}

/* One buffer of `pages` for each handle. Earlier ones stay mapped, since the ring may be writing from them.
 */
static int
map_bounce(struct bufmgr *self, uint32_t pages)
{
    size_t bytes = (size_t) self->aio->slot_handles * pages << self->page_shift;
    char *bounce =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (bounce == MAP_FAILED)
        return fail_errno("cannot allocate bounce buffers");
    madvise(bounce, bytes, MADV_DONTDUMP);
    /* Contiguous memory lets a direct write go to the disk in one piece. */
    if (self->member->settings.io_direct)
        madvise(bounce, bytes, MADV_HUGEPAGE);
    self->bounce = bounce;
    self->bounce_pages = pages;
    return 0;
}

/*
 * We set BUFFER_COPIED and then read the version. An editor moves the version and then clears the flag. So if
 * the flag is still there when the write ends, the page is as we copied it, and may be called clean. A copy
 * that had to undo an open edit gives the flag up, as that edit can be committed without a further move.
 */
static void
copy_page(struct bufmgr *self, buffer_id buffer, char *copy)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    enum copy_outcome outcome = COPY_SPOILED;
    unsigned tries = 0;

    for (; outcome == COPY_SPOILED; tries++) {
        word_set(&descriptor->state,
                 tries < TRIES_BEFORE_ASKING ? BUFFER_COPIED : BUFFER_COPIED | BUFFER_COPY_WANTED);
        outcome = edit_log_copy_committed(self, buffer, copy);
    }
    if (outcome == COPY_PAST_AN_EDIT || tries > TRIES_BEFORE_ASKING)
        word_clear(&descriptor->state,
                   BUFFER_COPY_WANTED | (outcome == COPY_PAST_AN_EDIT ? BUFFER_COPIED : 0));
}

/* The gate (G2). A commit stamps its pages before it is made, so a stamp read after the copy covers the copy.
 */
static int
await_log(struct bufmgr *self, const buffer_id *buffers, uint32_t count)
{
    uint64_t mark = 0;

    for (uint32_t i = 0; i < count; i++)
        mark = max_u64(mark,
                       wal_mark_of_stamp(self->wal, word_load(&bufmgr_descriptor(self, buffers[i])->stamp)));
    return mark ? wal_await(self->wal, mark) : 0;
}

/*
 * The copies are in this worker's private memory: the kernel keeps what it is still writing if we die. A
 * write that is made on the spot uses the first bounce buffer, and one that goes to the ring its handle's
 * own.
 */
int
write_prepare(void *context, uint32_t index, bool lasting, struct transfer *transfer)
{
    struct bufmgr *self = context;
    struct aio_handle *handle = &self->aio->handles[index];
    const struct file_entry *entry = &self->storage->files[handle->file];
    const buffer_id *buffers = aio_list(self->aio, index);

    /* A reload has raised io_combine_limit. Doubling keeps all the earlier buffers smaller than the last. */
    if (handle->count > self->bounce_pages &&
        map_bounce(self, (uint32_t) max_u64(handle->count, 2 * (uint64_t) self->bounce_pages)) < 0)
        return -ENOMEM;

    char *bounce = self->bounce + (lasting ? index % self->aio->slot_handles : 0) * bounce_bytes(self);

    for (uint32_t i = 0; i < handle->count; i++) {
        char *copy = bounce + ((size_t) i << self->page_shift);

        copy_page(self, buffers[i], copy);
        if (word_load(&entry->format) & PP_CHECKSUM)
            page_seal(copy, self->page_bytes, handle->block + i);
    }

    /*
     * A commit that grows the file raises the size before its page can be copied, so the size that we read
     * now covers all that is in the copies. A write never lengthens the file (S3): the pages past its length
     * on disk stay dirty.
     */
    uint64_t start = handle->block << self->page_shift;
    uint64_t end = min_u64(start + ((uint64_t) handle->count << self->page_shift), word_load(&entry->bytes));
    uint64_t room_end = max_u64(start, min_u64(end, word_load(&entry->disk_bytes)));

    for (uint64_t i = (room_end - start) >> self->page_shift; room_end < end && i < handle->count; i++)
        word_clear(&bufmgr_descriptor(self, buffers[i])->state, BUFFER_COPIED);
    handle->bytes = (uint32_t) (room_end - start);

    int status = await_log(self, buffers, handle->count);

    if (status < 0 || handle->bytes == 0)
        return status;

    /* Direct I/O cannot write part of a page. */
    struct place place;

    status = descriptors_locate(self->storage, handle->file, handle->block,
                                handle->bytes % self->page_bytes ? ACCESS_BUFFERED : ACCESS_WRITE, &place);

    if (status == 0)
        status = outside_check_write(self->storage, handle->file, place.fd, place.offset + handle->bytes);
    transfer->parts[0] = (struct iovec){bounce, handle->bytes};
    *transfer = (struct transfer){place.fd, 1, place.offset, transfer->parts, .is_write = true};
    return status;
}

void
write_complete(void *context, uint32_t index, int result)
{
    struct bufmgr *self = context;
    const struct aio_handle *handle = &self->aio->handles[index];
    bool written = result == (int) handle->bytes;

    if (handle->bytes > 0) {
        uint64_t segment = handle->block / word_load(&self->storage->files[handle->file].segment_pages);

        /* Before any page is clean, or a pp_sync could find no dirty page and nothing to sync either. */
        sync_note_change(self->storage, handle->file, segment);
        if (result != -ESTALE && tag_file(self->series_end) == handle->file &&
            handle->block + handle->count <= tag_block(self->series_end))
            outside_put_off_note(self->storage, handle->file);
        else if (result != -ESTALE)
            outside_note_own_change(self->storage, handle->file,
                                    descriptors_get(self->storage, handle->file, segment, ACCESS_WRITE));
        member_count(self->member, written ? COUNT_WRITES : COUNT_WRITE_ERRORS, 1);
        member_count(self->member, COUNT_BLOCKS_WRITTEN,
                     written ? divide_up(handle->bytes, self->page_bytes) : 0);
        member_count(self->member, COUNT_WRITE_NS, clock_now() - handle->started_ns);
    }
    for (uint32_t i = 0; i < handle->count; i++) {
        AO_t *word = &bufmgr_descriptor(self, aio_list(self->aio, index)[i])->state;

        for (AO_t state; ((state = word_load(word)) & BUFFER_WRITING) && state_handle(state) == index;) {
            AO_t cleaned = written && (state & BUFFER_COPIED) ? BUFFER_DIRTY : 0;

            if (word_swap_if(word, state, state_without_io(state) & ~cleaned))
                break;
        }
    }
}

int
write_join(struct bufmgr *self)
{
    return map_bounce(self, member_setting(self->member, io_combine_limit));
}

/*
 * A dirty buffer loses its tag only to a truncate or the like. That claims the file and then looks for I/O,
 * and we mark the buffer and then look for the claim. So either it waits for our write, or we leave the page
 * alone.
 */
static bool
mark_writing(struct bufmgr *self, const struct dirty_page *page, uint32_t index, aio_ref *blocker)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, page->buffer);

    for (AO_t state; ((state = word_load(&descriptor->state)) & BUFFER_DIRTY) &&
                     word_load(&descriptor->tag) == page->tag;) {
        /* The buffer may have moved on to another page, and to a read that a stopped backend holds. */
        if ((state & BUFFER_IO) && (*blocker = bufmgr_io_of(self, page->buffer)) &&
            word_load(&descriptor->state) == state)
            return false;
        *blocker = 0;
        if ((state & BUFFER_IO) ||
            !word_swap_if(&descriptor->state, state, state_with_io(state, BUFFER_WRITING, index)))
            continue;
        /* Only now is the tag held still: the state may have been the same for another page. */
        *blocker = call_holding(self->aio, tag_file(page->tag), HOLD_WRITES);
        if (!*blocker && word_load(&descriptor->tag) == page->tag &&
            edit_log_has_contents(self, page->buffer) && (word_load(&descriptor->state) & BUFFER_DIRTY))
            return true;
        state_change(descriptor, 0, ~state_without_io(~(AO_t) 0));
        return false;
    }
    return false;
}

/* Returns what it could not wait for because the pool is ending, or 0. */
static aio_ref
await_other_writes(struct bufmgr *self, aio_ref ref, file_id file)
{
    struct aio *aio = self->aio;

    for (uint32_t index = self->member->max_backends * aio->slot_handles; index < aio_handles_end(aio);
         index++) {
        aio_ref other = aio_current(aio, index);

        if (other != ref && !aio_finished(aio, other) && AO_int_load(&aio->handles[index].op) == OP_WRITE &&
            AO_int_load(&aio->handles[index].file) == file && aio_wait(aio, other, NO_DEADLINE) < 0)
            return other;
    }
    return 0;
}

/*
 * A partial last page is written through the kernel's cache, which works in units that can be larger than our
 * pages. If it dirties a unit during a direct write to another part of that, the kernel fails the file's next
 * fsync, and may put the old bytes back. So such a write has the file to itself: it takes a claim and then
 * waits for the other writes, which are staged before they look for that claim. Returns what is in the way.
 */
static aio_ref
keep_tail_apart(struct bufmgr *self, aio_ref ref)
{
    const struct aio_handle *handle = aio_handle(self->aio, ref);
    struct file_entry *entry = &self->storage->files[handle->file];
    uint64_t end = (handle->block + handle->count) << self->page_shift;

    if (end <= min_u64(word_load(&entry->bytes), word_load(&entry->disk_bytes)))
        return claim_word_holder(self->aio, &entry->tail_write, ANY_CLAIM);

    aio_ref holder = claim_word_take(self->aio, &entry->tail_write, ref, 0);

    return holder ? holder : await_other_writes(self, ref, handle->file);
}

uint32_t
write_claim_run(struct bufmgr *self, aio_ref ref, const struct dirty_page *pages, size_t count,
                aio_ref *blocker)
{
    uint32_t index = aio_index(ref);
    struct aio_handle *handle = &self->aio->handles[index];
    uint64_t most =
        min_u64(min_u64(count, member_setting(self->member, io_combine_limit)), self->aio->list_length);
    uint32_t marked = 0;

    *blocker = 0;
    handle->block = tag_block(pages[0].tag);
    most = min_u64(most, storage_blocks_in_segment(self->storage, handle->file, handle->block));
    for (; marked < most && pages[marked].tag == pages[0].tag + marked; marked++) {
        aio_list(self->aio, index)[marked] = pages[marked].buffer;
        AO_int_store_release(&handle->count, marked + 1);
        if (!mark_writing(self, &pages[marked], index, blocker))
            break;
    }
    handle->count = marked;
    if (marked > 0 && self->member->settings.io_direct && (*blocker = keep_tail_apart(self, ref)))
        return 0;
    return marked;
}
