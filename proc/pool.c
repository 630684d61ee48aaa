/* pool.c - the whole segment, and one process's view of all its layers. */
#include "proc/pool.h"

#include "base/descriptor.h"
#include "bufmgr/commit.h"
#include "worker/operations.h"

#include <sys/resource.h>

/* Raise it when the meaning of anything in the segment changes. A change of size is noticed without it. */
enum {
    LAYOUT_VERSION = 3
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
    return self->layout = layout;
}

static uint64_t
memory_for(struct pool *self, const struct settings *settings)
{
    struct layout layout = lay_out(self, NULL, settings);
    struct backing backing = {&layout, .huge_pages = settings->huge_pages};

    return backing_bytes(&backing, (struct backed){settings->shared_buffers, settings->shared_buffers});
}

static int
create(struct pool *self, struct settings *settings)
{
    struct pool_header header = {.shape = HEADER_SHAPE, .started_ns = clock_now()};
    struct settings least = *settings;

    least.shared_buffers = least.max_shared_buffers = MIN_SHARED_BUFFERS;

    struct segment_size size = {memory_for(self, settings), memory_for(self, &least)};
    int fd = segment_create(&self->segment, lay_out(self, NULL, settings), size, settings);

    if (fd < 0)
        return fd;
    header.fingerprint = lay_out(self, self->segment.base, settings).fingerprint;
    header.settings = *settings;
    header.huge_pages = self->segment.huge_pages;
    *self->header = header;
    bufmgr_init(&self->bufmgr);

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

/*
 * Room to grow takes addresses, and a longer file. Under a limit on addresses it would come out of each
 * backend's heap. One on files would be met only later, as the annex is used.
 */
static bool
is_room_free(struct pool *self, const struct settings *settings)
{
    uint64_t bytes = lay_out(self, NULL, settings).bytes;
    struct rlimit addresses;
    struct rlimit files;

    return getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur == RLIM_INFINITY &&
           getrlimit(RLIMIT_FSIZE, &files) == 0 && files.rlim_cur >= bytes + self->wal.annex_bytes;
}

int
pool_create(struct pool *self, struct settings *settings)
{
    if (settings->max_shared_buffers)
        return create(self, settings);
    settings->max_shared_buffers =
        (uint32_t) min_u64((uint64_t) settings->shared_buffers * USUAL_GROWTH, MAX_SHARED_BUFFERS);

    int fd = is_room_free(self, settings) ? create(self, settings) : -1;

    if (fd >= 0)
        return fd;
    settings->max_shared_buffers = settings->shared_buffers;
    return create(self, settings);
}

struct backing
pool_backing(const struct pool *self, int fd)
{
    return (struct backing){&self->layout, fd, self->member.settings.huge_pages, self->header->huge_pages};
}

uint64_t
pool_memory_bytes(const struct pool *self)
{
    struct backing backing = pool_backing(self, -1);

    return backing_bytes(&backing, (struct backed){bufmgr_span(&self->bufmgr),
                                                   (uint32_t) word_load(&self->bufmgr.extent->described)});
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
