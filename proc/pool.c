/* pool.c - the whole segment, and one process's view of all its layers. */
#include "proc/pool.h"

#include "base/descriptor.h"
#include "bufmgr/commit.h"
#include "worker/operations.h"

/* Raise it when the meaning of anything in the segment changes. A change of size is noticed without it. */
enum {
    LAYOUT_VERSION = 2
};

#define HEADER_SHAPE ((uint64_t) LAYOUT_VERSION << 32 | sizeof(struct pool_header))

static struct layout
lay_out(struct pool *self, char *base, const struct settings *settings)
{
    struct layout layout = {.base = base, .fingerprint = LAYOUT_VERSION};

    self->header = layout_region(&layout, 1, sizeof *self->header);
    self->board = layout_region(&layout, 1, sizeof *self->board);
    self->remote = layout_region(&layout, 1, sizeof *self->remote);
    self->succession = layout_region(&layout, 1, sizeof *self->succession);
    member_layout(&self->member, &layout, settings);
    storage_layout(&self->storage, &layout, &self->member);
    aio_layout(&self->aio, &layout, &self->storage, operations, &self->bufmgr);
    wal_layout(&self->wal, &layout, &self->aio, &self->segment, OP_MAKE_LOG_ROOM);
    bufmgr_layout(&self->bufmgr, &layout, &self->wal);
    self->segment.annex_offset = round_up(layout.bytes, HUGE_PAGE_BYTES);
    layout.fingerprint ^= self->wal.annex_bytes;
    return layout;
}

static struct segment_size
measure(struct pool *self, const struct settings *settings)
{
    struct settings least = *settings;

    least.shared_buffers = MIN_SHARED_BUFFERS;

    uint64_t least_bytes = lay_out(self, NULL, &least).bytes;

    return (struct segment_size){lay_out(self, NULL, settings).bytes, least_bytes};
}

int
pool_create(struct pool *self, struct settings *settings)
{
    struct pool_header header = {.shape = HEADER_SHAPE, .started_ns = clock_now()};
    int fd = segment_create(&self->segment, measure(self, settings), settings);

    if (fd < 0)
        return fd;
    header.fingerprint = lay_out(self, self->segment.base, settings).fingerprint;
    header.settings = *settings;
    header.huge_pages = self->segment.huge_pages;
    *self->header = header;

    int error = lifeline_init(self->succession);

    if (!error)
        error = lifeline_init(&self->member.roster->gate);

    int status = error ? fail_os(error, "cannot make a robust mutex, without which no death would be noticed")
                       : pool_map_annex(self, fd);

    if (status == 0)
        return fd;
    descriptor_close(&fd);
    segment_unmap(&self->segment);
    return status;
}

int
pool_map_annex(struct pool *self, int fd)
{
    return segment_map_annex(&self->segment, fd, self->wal.annex_bytes);
}

int
pool_bind(struct pool *self, const struct segment *segment)
{
    const struct pool_header *header = (const struct pool_header *) segment->base;

    self->segment = *segment;
    if (header->shape != HEADER_SHAPE ||
        lay_out(self, segment->base, &header->settings).fingerprint != header->fingerprint)
        return -EPROTO;
    return 0;
}

int
pool_join(struct pool *self, uint32_t slot)
{
    member_join(&self->member, slot);

    aio_join(&self->aio);
    wal_join(&self->wal);

    int status = storage_join(&self->storage);

    return status < 0 ? status : bufmgr_join(&self->bufmgr);
}

void
pool_leave(struct pool *self)
{
    bufmgr_leave(&self->bufmgr);
    storage_leave(&self->storage);
}

void
pool_finish_closing(struct pool *self)
{
    barrier_full();
    commit_freeze_all(&self->bufmgr);
    wake_everyone(&self->member);
}
