/* preload.c - a miss without pins: the mark of a read in progress keeps each buffer from the start (B1). */
#include "bufmgr/preload.h"

#include "bufmgr/read.h"

enum {
    STRETCH = 256
};

/* We fill only the buffers that the pool started with, and has not lost since. */
uint32_t
preload_room(const struct bufmgr *self)
{
    uint32_t buffers = self->member->settings.shared_buffers;

    return (uint32_t) min_u64(buffers - min_u64(word_load(&self->warmth->buffers_passed), buffers),
                              bufmgr_size(self));
}

/* Misses fill the pool from its start, so we do from its end. A stretch goes up, to be read in one piece. */
static buffer_id
next_buffer(struct bufmgr *self)
{
    uint32_t passed = (uint32_t) word_add(&self->warmth->buffers_passed, 1);
    uint32_t end = self->member->settings.shared_buffers - passed / STRETCH * STRETCH;

    return end - (uint32_t) min_u64(end, STRETCH) + passed % STRETCH;
}

/*
 * A backend that takes a buffer holds its header lock, and leaves itself among the visitors, so a state of 0
 * shows that none has. A page of ours that was dropped has that state too, but is still in a chain. A shrink
 * lowers the size and then looks for our mark, so we look at the size last (X1).
 */
static bool
mark_if_unused(const struct bufmgr *self, buffer_id buffer, uint32_t index)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (word_load(&descriptor->link) ||
        !word_swap_if(&descriptor->state, 0, state_with_io(0, BUFFER_READING, index)))
        return false;
    if (!word_load(&descriptor->link) && buffer < bufmgr_size(self))
        return true;
    word_clear(&descriptor->state, BUFFER_READING | BUFFER_HANDLE);
    return false;
}

/* Adds one to the handle's list, which must have it before it is marked. */
static bool
take_buffer(struct bufmgr *self, uint32_t index, buffer_id *buffer)
{
    uint32_t place = self->aio->handles[index].count;

    while (preload_room(self) > 0) {
        aio_list(self->aio, index)[place] = *buffer = next_buffer(self);
        self->aio->handles[index].count = place + 1;
        if (mark_if_unused(self, *buffer, index))
            return true;
    }
    self->aio->handles[index].count = place;
    return false;
}

static void
give_back_buffer(struct bufmgr *self, uint32_t index, buffer_id buffer)
{
    word_clear(&bufmgr_descriptor(self, buffer)->state, BUFFER_READING | BUFFER_HANDLE);
    self->aio->handles[index].count--;
    word_add(&self->warmth->buffers_passed, (AO_t) -1);
}

/* -EEXIST if the page is cached. */
static int
add_page(struct bufmgr *self, uint32_t index, page_tag tag, uint32_t heat)
{
    struct bucket_hold hold = {.bucket = buftable_bucket(&self->table, tag)};
    buffer_id buffer;

    if (!take_buffer(self, index, &buffer))
        return -ENOBUFS;
    version_unsettle(bufmgr_descriptor(self, buffer));

    /* Misses may be waiting for our earlier pages, so we wait for no backend. */
    int status = buftable_lock(&self->table, self->member, &hold, false);

    if (status == 0) {
        status = buftable_lookup(&self->table, tag) == NO_BUFFER ? 0 : -EEXIST;
        if (status == 0) {
            policy_restore(self, buffer, heat);
            buftable_insert(&self->table, buffer, tag);
        }
        buftable_unlock(&self->table, self->member, hold);
    }
    if (status < 0)
        give_back_buffer(self, index, buffer);
    return status;
}

/*
 * How many of its blocks are ours to read. We look at the claim first: if that is gone, the size and the
 * generation show what its holder did.
 */
static int
measure_target(const struct bufmgr *self, struct preload_target target, pp_block *blocks)
{
    const struct file_entry *entry = &self->storage->files[target.file];

    if (call_holding(self->aio, target.file, HOLD_PINS))
        return -EAGAIN;
    *blocks = bufmgr_blocks(self, entry);
    return word_load(&entry->was_evicted) || word_load(&entry->generation) != target.generation ? -ERANGE : 0;
}

/*
 * As a pinner does, we put the pages in the table and then look at the file; a truncate claims the file and
 * then looks in the table. A read that is given up leaves buffers that are not valid, whoever's tags they
 * have.
 */
static int
start_read(struct bufmgr *self, struct preload *preload, aio_ref io)
{
    struct aio_handle *handle = aio_handle(self->aio, io);
    pp_block blocks;

    barrier_full();

    int status = measure_target(self, preload->target, &blocks);

    if (status < 0 || preload->block + handle->count > blocks)
        return status < 0 ? status : -EAGAIN;
    preload->count = handle->count;
    preload->io = io;
    read_launch(self, io, AIO_START_BACKGROUND);
    return 0;
}

static int
read_absent(struct bufmgr *self, struct preload *preload, uint32_t most)
{
    page_tag first = tag_of(preload->target.file, preload->block);
    aio_ref io;
    int status = aio_acquire(self->aio, OP_READ, preload->target.file, &io);

    if (status < 0)
        return status;
    aio_handle(self->aio, io)->block = preload->block;
    for (uint32_t i = 0; status == 0 && i < most; i++)
        status = add_page(self, aio_index(io), first + i, preload->heats[i]);
    hands_report(self);
    if (aio_handle(self->aio, io)->count > 0)
        status = start_read(self, preload, io);
    if (status < 0)
        aio_abandon(self->aio, io);
    return status == -EEXIST ? -EAGAIN : status;
}

int
preload_start(struct bufmgr *self, struct preload *preload)
{
    page_tag first = tag_of(preload->target.file, preload->block);
    uint64_t most = preload->count;
    pp_block blocks;
    int status = measure_target(self, preload->target, &blocks);

    hands_follow_size(self);
    preload->count = 0;
    preload->io = 0;
    if (status < 0 || preload->block >= blocks)
        return status < 0 ? status : -ERANGE;
    most = min_u64(min_u64(most, blocks - preload->block),
                   storage_blocks_in_segment(self->storage, preload->target.file, preload->block));
    while (preload->count < most && buftable_lookup(&self->table, first + preload->count) != NO_BUFFER)
        preload->count++;
    return preload->count > 0 ? 0 : read_absent(self, preload, (uint32_t) most);
}

uint32_t
preload_count_arrived(const struct bufmgr *self, aio_ref io)
{
    const struct aio_handle *handle = aio_handle(self->aio, io);
    uint32_t arrived = 0;

    for (uint32_t i = 0; handle->fell_short && i < handle->count; i++)
        arrived += (word_load(&bufmgr_descriptor(self, aio_list(self->aio, aio_index(io))[i])->state) &
                    BUFFER_VALID) != 0;
    return handle->fell_short ? arrived : handle->count;
}
