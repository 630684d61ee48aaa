/* wal.c - the log's shared regions, and its failure. */
#include "wal/wal.h"

#include "wal/catalog.h"

#include <stdio.h>

void
wal_layout(struct wal *self, struct layout *layout, struct aio *aio, const struct segment *segment,
           aio_op make_room_op)
{
    struct member *member = aio->member;
    const struct settings *settings = &member->settings;
    uint64_t ring_bytes = (uint64_t) settings->wal_buffer_size * settings->page_size;

    *self = (struct wal){
        .member = member,
        .aio = aio,
        .segment = segment,
        .make_room_op = make_room_op,
        .ring_bytes = 1U << (63 - __builtin_clzl(ring_bytes)),
        .segment_fd = -1,
        .page_bytes = settings->page_size,
    };
    self->state = layout_region(layout, 1, sizeof *self->state);
    self->slots = layout_region(layout, member->slot_count, sizeof *self->slots);

    uint64_t loans = (uint64_t) settings_capacity(settings) + settings->max_files;

    self->loans_at = round_up(settings->max_files * sizeof(struct wal_file), CACHE_LINE);
    self->worker_rings_at = round_up(self->loans_at + loans * sizeof(struct wal_loan), CACHE_LINE);
    self->backend_rings_at = wal_ring_offset(self, member->slot_count);
    self->annex_bytes = self->backend_rings_at + member->max_backends * wal_ring_stride(self->ring_bytes);
}

void
wal_init(struct wal *self, const struct wal_checkpoint *checkpoint)
{
    struct wal_state *state = self->state;

    state->checkpoint = *checkpoint;
    state->epoch = state->redo_epoch = state->first_epoch = checkpoint->epoch;
    state->latest = state->durable = checkpoint->epoch - 1;
    state->has_catalog = catalog_exists(wal_dir_fd(self));
}

void
wal_join(struct wal *self)
{
    self->own = &self->slots[self->member->slot];
}

void
wal_reclaim(struct wal *self, uint32_t slot)
{
    lwlock_reclaim(&self->state->lock, slot);
    word_store(&self->slots[slot].reads_from, 0);
}

void
wal_error_store(struct wal_error *error, int status)
{
    (void) snprintf(error->message, sizeof error->message, "%s", error_message());
    word_store(&error->code, (AO_t) -status);
}

void
wal_fail(struct wal *self, int status)
{
    if (word_load(&self->state->has_failed))
        return;
    wal_error_store(&self->state->failure, status);
    word_publish(&self->state->has_failed, true);
    member_log(self->member, "the write-ahead log has failed, and takes no more commits: %s",
               error_message());
    wake_everyone(self->member);
}

int
wal_describe_failure(const struct wal *self)
{
    const struct wal_error *failure = &self->state->failure;

    return fail(
        (int) word_load(&failure->code),
        "the write-ahead log has failed (%.1000s); restart the pool, which recovers all that was durable",
        failure->message);
}

void
wal_wake_writer(const struct wal *self)
{
    wake_slot_again(self->member, member_wal_writer_slot(self->member), wait_key_of(WAIT_COMMITS, 0));
}
