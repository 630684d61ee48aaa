/* pin.c - pinning a block whatever its state, and giving it a buffer if it has none. */
#include "bufmgr/pin.h"

#include "shmem/spinlock.h"

#include <inttypes.h>

enum {
    LOOK_AGAIN = 1
};

int
pin_buffer(struct bufmgr *self, buffer_id buffer)
{
    if (!pin_is_held(self, buffer)) {
        footprint_pin(self, buffer);
        return 0;
    }

    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    if (!repeat) {
        int status = repeats_add(&self->repeats, buffer, &repeat);

        if (status < 0)
            return status;
        repeat->shares = holder_has(self->holder, buffer, HOLDS_SHARE);
        repeat->exclusives = lwlock_owner(&bufmgr_descriptor(self, buffer)->lock) == self->member->slot + 1;
    }
    if (repeat->pins == INT32_MAX)
        return fail(EOVERFLOW, "too many pins of one page");
    repeat->pins++;
    return 0;
}

buffer_id
hit_confirm_as_newcomer(const struct pp_file *file, pp_block block, buffer_id buffer, bool share)
{
    const struct bufmgr *self = file->bufmgr;
    struct hit hit = {self, file, block, buffer, bufmgr_descriptor(self, buffer)};

    footprint_visit(self, buffer);
    if (share)
        lwlock_join_readers(self->member, &hit.descriptor->lock);
    if (hit_confirm(&hit, share))
        return buffer;
    footprint_unpin(self, buffer, HOLDS_BOTH);
    return NO_BUFFER;
}

/* Returns with the new buffer pinned, or LOOK_AGAIN if another backend was quicker. */
static int
pin_new_buffer(struct pp_file *file, page_tag tag, unsigned flags, struct bulk_ring *ring, buffer_id *buffer)
{
    struct bufmgr *self = file->bufmgr;
    struct bucket_hold hold = {.bucket = buftable_bucket(&self->table, tag)};
    uint32_t ghost = 0;
    int status = evict_take(self, tag_file(tag), ring, !(flags & PIN_OPTIONAL), buffer);

    if (status == -ENOBUFS && buftable_lookup(&self->table, tag) != NO_BUFFER)
        return LOOK_AGAIN;
    if (status == -ENOBUFS && !(flags & PIN_OPTIONAL))
        bufmgr_describe(self, tag, error_message());
    if (status < 0)
        return status;

    status = buftable_lock(&self->table, self->member, &hold, true);
    if (status == 0) {
        if (buftable_lookup(&self->table, tag) == NO_BUFFER) {
            buftable_insert(&self->table, *buffer, tag);
            ghost = ring ? 0 : policy_take_ghost(self, tag, &hold.ghost);
        } else {
            status = LOOK_AGAIN;
        }
        buftable_unlock(&self->table, self->member, hold);
        barrier_full(); /* the one that pin.h asks for */
    }
    if (status != 0) {
        pin_release(self, *buffer);
        evict_note_spare(self, *buffer);
        return status;
    }

    bool is_last = tag_block(tag) + 1 >= open_file_blocks(file);

    policy_admit(self, *buffer, tag, ghost,
                 ring      ? ARRIVAL_BULK
                 : is_last ? ARRIVAL_LAST_PAGE
                           : ARRIVAL_PLAIN);
    return 0;
}

static bool
is_in_file(const struct pp_file *file, pp_block block, unsigned flags)
{
    return (flags & PIN_PAST_END) || block < open_file_blocks(file);
}

/* 0 if the pinned buffer is that block's, and will stay so. */
static int
confirm(const struct pp_file *file, pp_block block, unsigned flags, buffer_id buffer)
{
    const struct bufmgr *self = file->bufmgr;
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t visitor = bufmgr_visitor_bits(self);

    if (word_load(&file->entry->operation) & HOLD_PINS)
        return LOOK_AGAIN;

    int status = spinlock_await_free(self->member, &descriptor->state);

    if (status < 0)
        return status;
    return (word_load(&descriptor->state) & (OWNER_MASK | visitor)) == visitor &&
                   word_load(&descriptor->tag) == (file->first_tag | block) && is_in_file(file, block, flags)
               ? 0
               : LOOK_AGAIN;
}

/* The present call has nothing pinned by now. If the holder finds a pin of ours, it must not wait for that.
 */
static int
await_holder(struct bufmgr *self, file_id file, AO_t holds)
{
    if (likely(!(word_load(&self->storage->files[file].operation) & holds)))
        return 0;

    file_id passing = footprint_pass_through(self, NO_FILE);
    int status = call_await_holder(self->aio, file, holds);

    footprint_pass_through(self, passing);
    return status;
}

/* A shrink wants this buffer's pins to drain. One that we have already must be able to finish its work. */
static bool
is_held_off(const struct pp_file *file, buffer_id buffer)
{
    const struct bufmgr *self = file->bufmgr;

    return unlikely(word_load(&file->entry->operation) & HOLD_ONE_BUFFER) &&
           buffer == word_load(&self->extent->held_buffer) && !pin_is_held(self, buffer) &&
           call_holding(self->aio, file->id, HOLD_ONE_BUFFER);
}

static int
try_pin(struct pp_file *file, pp_block block, unsigned flags, struct bulk_ring *ring, buffer_id *buffer)
{
    struct bufmgr *self = file->bufmgr;
    page_tag tag = file->first_tag | block;
    /* Our caller may have other pins of this file, which the holder is waiting to see go. */
    if ((flags & PIN_OPTIONAL) && call_holding(self->aio, file->id, HOLD_PINS))
        return -EAGAIN;

    int status = flags & PIN_OPTIONAL ? 0 : await_holder(self, file->id, HOLD_PINS);

    if (status < 0)
        return status;
    if (!is_in_file(file, block, flags))
        return fail(ERANGE, "%s, block %" PRIu64 ": past the end of the file, which has %" PRIu64 " blocks",
                    open_file_name(file), block, open_file_blocks(file));
    /* A truncate must find this pin even if the file does not reach it, now or by the time that it is taken.
     */
    if (flags & PIN_PAST_END)
        word_raise(&file->entry->reach, (block + 1) << self->page_shift);

    *buffer = buftable_lookup(&self->table, tag);
    if (is_held_off(file, *buffer)) {
        status = flags & PIN_OPTIONAL ? -EAGAIN : await_holder(self, file->id, HOLD_ONE_BUFFER);
        return status < 0 ? status : LOOK_AGAIN;
    }
    status =
        *buffer == NO_BUFFER ? pin_new_buffer(file, tag, flags, ring, buffer) : pin_buffer(self, *buffer);
    if (status != 0)
        return status;
    status = confirm(file, block, flags, *buffer);
    if (status != 0)
        pin_release(self, *buffer);
    return status;
}

int
pin_block(struct pp_file *file, pp_block block, unsigned flags, struct bulk_ring *ring, buffer_id *buffer)
{
    int status;

    do
        status = try_pin(file, block, flags, ring, buffer);
    while (status == LOOK_AGAIN);
    if (status == 0 && !file->bufmgr->policy.prefetching)
        descriptor_count_use(bufmgr_descriptor(file->bufmgr, *buffer), ring ? 1 : MAX_USAGE);
    return status;
}
