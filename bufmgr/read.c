/* read.c - brings pages in. */
#include "bufmgr/read.h"

#include "bufmgr/async.h"
#include "bufmgr/content.h"
#include "bufmgr/follow.h"
#include "storage/descriptors.h"
#include "storage/page_check.h"

#include <inttypes.h>
#include <string.h>

int
read_prepare(void *context, uint32_t index, bool lasting, struct transfer *transfer)
{
    struct bufmgr *self = context;
    const struct aio_handle *handle = &self->aio->handles[index];
    const buffer_id *buffers = aio_list(self->aio, index);
    struct place place;
    int status = descriptors_locate(self->storage, handle->file, handle->block, ACCESS_READ, &place);

    (void) lasting;
    if (status < 0)
        return status;
    transfer->fd = place.fd;
    transfer->offset = place.offset;
    for (uint32_t i = 0; i << self->page_shift < handle->bytes; i++) {
        if (i > 0 && buffers[i] == buffers[i - 1] + 1)
            transfer->parts[transfer->part_count - 1].iov_len += self->page_bytes;
        else
            transfer->parts[transfer->part_count++] =
                (struct iovec){bufmgr_page(self, buffers[i]), self->page_bytes};
    }
    return 0;
}

static const char *
check_page(const struct bufmgr *self, file_id file, pp_block block, buffer_id buffer)
{
    unsigned format = (unsigned) word_load(&self->storage->files[file].format);

    return page_check(format, bufmgr_page(self, buffer), self->page_bytes, block);
}

/* Did the handle's i-th page arrive, and is it sound? Zeroes what lies past the end of the file. */
static bool
accept_page(struct bufmgr *self, const struct aio_handle *handle, uint32_t i, buffer_id buffer, int result)
{
    uint32_t start = i << self->page_shift;
    uint32_t end = (uint32_t) min_u64(start + self->page_bytes, handle->bytes);
    uint32_t filled = end > start ? end - start : 0;

    if (result < (int) end)
        return false;
    if (filled < self->page_bytes)
        memset(bufmgr_page(self, buffer) + filled, 0, self->page_bytes - filled);
    return !check_page(self, handle->file, handle->block + i, buffer);
}

void
read_complete(void *context, uint32_t index, int result)
{
    struct bufmgr *self = context;
    struct aio_handle *handle = &self->aio->handles[index];

    for (uint32_t i = 0; i < handle->count; i++) {
        buffer_id buffer = aio_list(self->aio, index)[i];
        struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
        AO_t state = word_load(&descriptor->state);

        /* Not if it was never marked, or if an earlier try at this completion got past it. */
        if (!(state & BUFFER_READING) || state_handle(state) != index)
            continue;

        bool sound = accept_page(self, handle, i, buffer, result);

        if (sound)
            version_settle(descriptor);
        else
            handle->fell_short = true;
        while (!word_swap_if(&descriptor->state, state, state_without_io(state) | (sound ? BUFFER_VALID : 0)))
            state = word_load(&descriptor->state);
    }
    if (result != -ECANCELED) {
        member_count(self->member, COUNT_READ_ERRORS, handle->fell_short);
        member_count(self->member, COUNT_READ_NS, clock_now() - handle->started_ns);
    }
}

static enum run_kind
kind_of(AO_t state)
{
    return state & BUFFER_VALID ? RUN_CACHED : state & (BUFFER_IO | BUFFER_ZEROING) ? RUN_JOINED : RUN_ABSENT;
}

static enum run_kind
buffer_kind(const struct bufmgr *self, buffer_id buffer)
{
    return kind_of(word_load(&bufmgr_descriptor(self, buffer)->state));
}

static bool
mark_reading(struct descriptor *descriptor, uint32_t index)
{
    for (AO_t state; kind_of(state = word_load(&descriptor->state)) == RUN_ABSENT;) {
        if (word_swap_if(&descriptor->state, state, state_with_io(state, BUFFER_READING, index))) {
            version_unsettle(descriptor);
            return true;
        }
    }
    return false;
}

void
read_launch(struct bufmgr *self, aio_ref io, enum aio_start how)
{
    struct aio_handle *handle = aio_handle(self->aio, io);
    /* Read after the marks: a page that was written and evicted before them is within it. */
    uint64_t disk_bytes = word_load(&self->storage->files[handle->file].disk_bytes);
    uint64_t offset = min_u64(handle->block << self->page_shift, disk_bytes);

    handle->bytes = (uint32_t) min_u64((uint64_t) handle->count << self->page_shift, disk_bytes - offset);
    member_count(self->member, COUNT_READS, handle->bytes > 0);
    member_count(self->member, COUNT_BLOCKS_READ, divide_up(handle->bytes, self->page_bytes));
    aio_start(self->aio, io, how);
}

/* Starts one I/O for as many of the run's buffers as are still absent. Returns how many, or an error. */
static int
start_io(struct read *read)
{
    struct pp_file *file = read->file;
    struct bufmgr *self = file->bufmgr;
    int status = read->how == AIO_START_NOW ? -EAGAIN : aio_acquire(self->aio, OP_READ, file->id, &read->io);

    if (status == -EAGAIN && !read->optional) {
        read->how = AIO_START_NOW;
        if ((status = self->member->listens ? 0 : wait_check_interrupt(self->member)) == 0)
            status = aio_acquire_first(self->aio, OP_READ, file->id, &read->io);
    }
    if (status < 0)
        return status;

    uint32_t index = aio_index(read->io);
    struct aio_handle *handle = &self->aio->handles[index];
    uint32_t marked = 0;

    handle->block = read->block;
    memcpy(aio_list(self->aio, index), read->buffers, read->nblocks * sizeof *read->buffers);
    handle->count = read->nblocks;
    while (marked < read->nblocks && mark_reading(bufmgr_descriptor(self, read->buffers[marked]), index))
        marked++;
    handle->count = marked;
    if (marked == 0) {
        aio_abandon(self->aio, read->io);
        return 0;
    }
    read_launch(self, read->io, read->how);
    return (int) marked;
}

/* Pins blocks for as long as they are like the first, and leaves their number in nblocks. */
static int
pin_run(struct read *read, uint32_t wanted)
{
    struct bufmgr *self = read->file->bufmgr;

    for (read->nblocks = 0; read->nblocks < wanted; read->nblocks++) {
        uint32_t i = read->nblocks;

        if (i == read->npinned) {
            unsigned flags = i > 0 || read->optional ? PIN_OPTIONAL : 0;
            int status = pin_block(read->file, read->block + i, flags, read->ring, &read->buffers[i]);

            if (status < 0)
                return i == 0 ? status : 0;
            read->npinned++;
        }
        if (i == 0)
            read->kind = buffer_kind(self, read->buffers[0]);
        else if (buffer_kind(self, read->buffers[i]) != read->kind)
            break;
    }
    return 0;
}

static void
count_run(const struct read *read, uint32_t wanted, uint64_t in_segment)
{
    const struct bufmgr *self = read->file->bufmgr;
    const struct member *member = self->member;

    member_count(member, read->kind == RUN_CACHED ? COUNT_HITS : COUNT_MISSES, read->nblocks);
    if (read->nblocks == wanted)
        return;
    if (read->nblocks == in_segment)
        member_count(member, COUNT_SPLITS_SEGMENT, 1);
    if (read->nblocks == read->npinned)
        return;
    member_count(member, COUNT_PINS_FORWARDED, read->npinned - read->nblocks);
    if (read->kind == RUN_CACHED)
        member_count(member, COUNT_SPLITS_LEADING_CACHED, 1);
    else if (buffer_kind(self, read->buffers[read->nblocks]) == RUN_CACHED)
        member_count(member, COUNT_SPLITS_LATER_CACHED, 1);
    else
        member_count(member, COUNT_SPLITS_IN_PROGRESS, 1);
}

int
read_start(struct read *read)
{
    struct bufmgr *self = read->file->bufmgr;
    uint32_t wanted = read->nblocks;
    uint64_t in_segment = storage_blocks_in_segment(self->storage, read->file->id, read->block);
    int status;

    do {
        read->io = 0;
        status = pin_run(read, (uint32_t) min_u64(min_u64(wanted, in_segment), self->aio->list_length));
        if (status == 0)
            status = read->kind == RUN_ABSENT ? start_io(read) : (int) read->nblocks;
    } while (status == 0); /* another backend began on the first block after we looked */
    if (status < 0)
        return status;
    read->nblocks = (uint32_t) status;
    if (read->kind == RUN_JOINED)
        read->io = bufmgr_io_of(self, read->buffers[0]);
    if (read->io && aio_finished(self->aio, read->io))
        read->io = 0;
    count_run(read, wanted, in_segment);
    return 0;
}

void
read_advance(struct read *read)
{
    read->block += read->nblocks;
    read->npinned -= read->nblocks;
    memmove(read->buffers, read->buffers + read->nblocks, read->npinned * sizeof *read->buffers);
}

void
read_release_forwarded(struct read *read)
{
    while (read->npinned > 0)
        pin_release(read->file->bufmgr, read->buffers[--read->npinned]);
}

/* Why our own read of one page left it invalid. */
static int
explain_failure(const struct read *read, int result, uint32_t bytes)
{
    const struct bufmgr *self = read->file->bufmgr;
    page_tag tag = read->file->first_tag | read->block;

    if (self->follow) /* a step may have taken the contents of a good read away again */
        return result < 0 ? follow_explain_read(read->file, read->block, result) : 0;
    if (result == -ESTALE)
        return fail_page(self, tag, ESTALE, "the file was removed or replaced from outside the pool");
    if (result < 0)
        return fail_os(-result, "%s, block %" PRIu64 ": cannot read it", open_file_name(read->file),
                       read->block);
    if (result < (int) bytes)
        return fail_page(self, tag, ESTALE, "the file was cut short from outside the pool");

    /* Another backend may be reading it again by now. */
    const char *flaw = check_page(self, read->file->id, read->block, read->buffers[0]);

    return fail_page(self, tag, EBADMSG, flaw ? flaw : "the page fails its check");
}

int
read_await_io(struct bufmgr *self, aio_ref io)
{
    int status = aio_wait_unless_interrupted(self->aio, io, NO_DEADLINE);

    return status == -EINTR ? wait_check_interrupt(self->member) : status;
}

/* With PP_ASYNC, a failure is learnt of by a later try of the call. It is believed once a plain read has
 * failed. */
static int
start_or_explain(struct read *read)
{
    struct bufmgr *self = read->file->bufmgr;
    page_tag tag = read->file->first_tag | read->block;
    struct async_read failed;

    if (!async_take_failed_read(self, tag, &failed))
        read->how = AIO_START_BY_WORKER;
    else if (failed.is_final)
        return explain_failure(read, failed.result, failed.bytes);

    int status = start_io(read);

    if (status > 0)
        async_note_read(self, tag, read->io, read->how == AIO_START_NOW);
    return status < 0 ? status : 0;
}

/* 0 also if somebody else got there first. */
static int
read_now(struct pp_file *file, buffer_id buffer)
{
    struct bufmgr *self = file->bufmgr;
    struct read read = {
        .file = file,
        .buffers = &buffer,
        .block = tag_block(word_load(&bufmgr_descriptor(self, buffer)->tag)),
        .nblocks = 1,
        .npinned = 1,
        .how = AIO_START_NOW,
    };

    if (unlikely(self->member->listens))
        return start_or_explain(&read);

    int status = start_io(&read);

    if (status <= 0)
        return status;
    if ((status = read_await_io(self, read.io)) < 0 || buffer_kind(self, buffer) == RUN_CACHED)
        return status;
    return explain_failure(&read, aio_result(self->aio, read.io), aio_handle(self->aio, read.io)->bytes);
}

int
read_wait(struct pp_file *file, buffer_id buffer, unsigned lock_flags)
{
    struct bufmgr *self = file->bufmgr;
    int status = 0;

    for (AO_t state;
         status == 0 && !((state = word_load(&bufmgr_descriptor(self, buffer)->state)) & BUFFER_VALID);) {
        aio_ref io = bufmgr_io_of(self, buffer);

        if (io)
            status = read_await_io(self, io);
        else if (!(state & BUFFER_ZEROING))
            status = read_now(file, buffer);
        else if (content_is_mine(self, buffer))
            break;
        else
            status = content_await_edit(self, buffer, lock_flags, true);
    }
    return status;
}

int
read_block(struct pp_file *file, pp_block block, unsigned pin_flags, unsigned lock_flags, buffer_id *buffer)
{
    struct bufmgr *self = file->bufmgr;
    int status = pin_block(file, block, pin_flags, NULL, buffer);

    if (status < 0)
        return status;
    member_count(self->member, buffer_kind(self, *buffer) == RUN_CACHED ? COUNT_HITS : COUNT_MISSES, 1);
    status = read_wait(file, *buffer, lock_flags);
    if (status < 0)
        pin_release(self, *buffer);
    return status;
}

uint32_t
read_modest_run(const struct bufmgr *self)
{
    uint64_t share = bufmgr_size(self) / 4 / max_u64(word_load(&self->member->roster->backends), 1);

    return (uint32_t) min_u64(member_own_setting(self->member, io_combine_limit), max_u64(share, 1));
}

int
read_prefetch(struct pp_file *file, pp_block first, uint32_t count)
{
    struct bufmgr *self = file->bufmgr;
    buffer_id buffers[MAX_COMBINE_PAGES];
    struct read read = {
        .file = file, .buffers = buffers, .block = first, .how = AIO_START_BACKGROUND, .optional = true};
    int status = 0;

    self->policy.prefetching = true;
    /* More than a poolful would only evict itself. */
    for (uint64_t left = min_u64(count, bufmgr_size(self)); status == 0 && left > 0; left -= read.nblocks) {
        read.nblocks = (uint32_t) min_u64(left, read_modest_run(self));
        status = read_start(&read);
        if (status < 0)
            break;
        for (uint32_t i = 0; i < read.nblocks; i++)
            pin_release(self, buffers[i]);
        read_advance(&read);
    }
    self->policy.prefetching = false;
    read_release_forwarded(&read);
    return status == -ENOBUFS || status == -EAGAIN || (status == -ERANGE && read.block > first) ? 0 : status;
}
