/* method_sync.c - a read or write by plain system calls, in the process that needs it. */
#include "aio/method.h"

#include "aio/handle.h"
#include "base/error.h"

#include <fcntl.h>
#include <unistd.h>

static void
skip_bytes(struct transfer *transfer, size_t bytes)
{
    transfer->offset += bytes;
    for (; bytes >= transfer->parts->iov_len; transfer->parts++, transfer->part_count--)
        bytes -= transfer->parts->iov_len;
    transfer->parts->iov_base = (char *) transfer->parts->iov_base + bytes;
    transfer->parts->iov_len -= bytes;
}

/* preadv2() of a cached page costs a tenth more than pread(). */
static ssize_t
call_kernel(const struct transfer *transfer, int flags)
{
    const struct iovec *part = transfer->parts;
    off_t offset = (off_t) transfer->offset;

    assert(!transfer->is_write || transfer->part_count == 1);
    if (transfer->is_write)
        return pwrite(transfer->fd, part->iov_base, part->iov_len, offset);
    if (transfer->part_count == 1 && !flags)
        return pread(transfer->fd, part->iov_base, part->iov_len, offset);
    return preadv2(transfer->fd, part, transfer->part_count, offset, flags);
}

/* Returns the bytes moved. Only a read falls short: at the end of the file, or before a part that fails. */
static int
move_bytes(struct transfer *transfer, uint32_t wanted, int flags)
{
    uint32_t moved = 0;

    for (;;) {
        ssize_t result = TEMP_FAILURE_RETRY(call_kernel(transfer, flags));

        if (result < 0)
            return transfer->is_write || moved == 0 ? error_from_errno() : (int) moved;
        if (result == 0)
            return transfer->is_write ? -EIO : (int) moved;
        moved += (uint32_t) result;
        if (moved >= wanted || flags)
            return (int) moved;
        skip_bytes(transfer, (size_t) result);
    }
}

bool
sync_method_perform(struct aio *self, uint32_t index, bool only_if_cached)
{
    struct iovec parts[MAX_COMBINE_PAGES];
    struct transfer transfer = {.parts = parts};

    if (!handle_prepare(self, index, false, &transfer))
        return true;

    uint32_t wanted = self->handles[index].bytes;
    int result = move_bytes(&transfer, wanted, only_if_cached ? RWF_NOWAIT : 0);

    if (only_if_cached && result < (int) wanted)
        return false;
    handle_complete(self, index, result);
    return true;
}

void
sync_method_defer(struct aio *self, uint32_t index)
{
    struct iovec parts[MAX_COMBINE_PAGES];
    struct transfer transfer = {.parts = parts};

    if (!self->member->settings.io_direct) {
        if (!handle_prepare(self, index, false, &transfer))
            return;
        posix_fadvise(transfer.fd, (off_t) transfer.offset, self->handles[index].bytes, POSIX_FADV_WILLNEED);
    }
    handle_queue(self, index, 0);
}
