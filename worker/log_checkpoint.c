/* log_checkpoint.c - the log's side of a checkpoint. */
#include "worker/log_checkpoint.h"

#include "bufmgr/commit.h"
#include "wal/append.h"
#include "wal/await.h"
#include "wal/checkpoint_file.h"
#include "wal/fences.h"
#include "worker/logging.h"

bool
log_checkpoint_is_owed(const struct bufmgr *self)
{
    const struct wal_state *state = self->wal->state;

    return word_load(&state->started) && !word_load(&state->closed) &&
           wal_mark(self->wal) >= word_load(&state->first_epoch);
}

/*
 * Every commit of the redo epoch must know that it is one, to log its PP_CHECKSUM pages whole, and the writer
 * must note where its frame goes. So it has to be chosen while the epoch before it is still open.
 */
static void
choose_redo_epoch(struct wal *wal)
{
    struct wal_state *state = wal->state;
    AO_t epoch;

    do {
        epoch = word_load(&state->epoch);
        word_publish(&state->redo_epoch, epoch + 1);
    } while (word_load(&state->epoch) != epoch);
    append_nothing(wal, epoch);
}

/* Their records may lie before the redo epoch, while what they do is still to come. */
static int
await_logging_calls(struct bufmgr *self)
{
    struct aio *aio = self->aio;
    int status = 0;

    for (uint32_t slot = 0; status == 0 && slot < self->member->slot_count; slot++) {
        uint32_t index = slot * aio->slot_handles;
        aio_ref ref = aio_current(aio, index);

        if (aio_state_of(word_load(&aio->handles[index].word)) > AIO_STAGED &&
            aio_operation(aio, index)->run && word_load(&call_of(aio, slot)->logs))
            status = aio_wait(aio, ref, NO_DEADLINE);
    }
    return status;
}

int
log_checkpoint_begin(struct bufmgr *self, struct log_checkpoint *checkpoint)
{
    struct wal *wal = self->wal;
    struct wal_state *state = wal->state;

    *checkpoint = (struct log_checkpoint){.is_last = !member_pool_open(self->member)};
    if (!word_load(&state->started) || word_load(&state->closed))
        return LOG_IS_CHECKPOINTED;

    int status = wal_check(wal);

    if (status < 0 || (!checkpoint->is_last && !log_checkpoint_is_owed(self)))
        return status < 0 ? status : LOG_IS_CHECKPOINTED;
    if (checkpoint->is_last)
        commit_freeze_all(self);
    /* A frame for each try that fails would fill a log that is full already. So those share their epoch. */
    else if (!word_load(&state->has_redo_epoch))
        choose_redo_epoch(wal);
    if ((status = wal_await(wal, wal_mark(wal))) < 0)
        return status;
    word_store(&state->has_redo_epoch, !checkpoint->is_last);
    return await_logging_calls(self);
}

int
log_checkpoint_list(struct bufmgr *self, struct log_checkpoint *checkpoint)
{
    const struct storage *storage = self->storage;
    size_t capacity = 0;

    for (file_id file = 0; !checkpoint->is_last && file < storage_entries_used(storage); file++) {
        if (!logging_is_bound(self, file))
            continue;
        if (capacity < checkpoint->bindings_bytes + wal_record_bytes(sizeof(struct wal_file))) {
            char *grown =
                realloc(checkpoint->bindings, capacity = 2 * capacity + 4 * sizeof(struct wal_file));

            if (!grown)
                return fail_os(ENOMEM, "cannot list the logged files");
            checkpoint->bindings = grown;
        }

        struct wal_file binding = *wal_binding(self->wal, file);

        /* A rename or a new binding is changing it. Its record gives recovery the name, but ours must be
         * sound. */
        if (!binding.path[0] || strnlen(binding.path, sizeof binding.path) > LONGEST_PATH)
            path_of_segment(binding.path, "?", 0);
        binding.synced_bytes = word_load(&storage->files[file].disk_bytes);

        struct wal_record record = {WAL_BIND, .number = (uint16_t) file, wal_file_length(&binding),
                                    word_load(&storage->files[file].bytes)};

        binding.synced_bytes = min_u64(binding.synced_bytes, record.value);
        wal_put_record(checkpoint->bindings + checkpoint->bindings_bytes, record, &binding);
        checkpoint->bindings_bytes += wal_record_bytes(record.length);
    }
    return 0;
}

/* Backends that are failing to commit may still raise the mark to the open epoch. */
static int
close_log(struct wal *wal)
{
    struct wal_state *state = wal->state;
    struct wal_checkpoint head = state->checkpoint;

    head.needs_replay = false;
    head.epoch = word_load(&state->epoch) + 1;

    int status = checkpoint_file_write(wal_dir_fd(wal), &head, (struct wal_records){0});

    if (status < 0)
        return status;
    fences_remove_all(wal_dir_fd(wal));
    word_publish(&state->closed, true);
    /* A publisher that is still reading the files removes them itself. */
    if (room_await_errand(wal) == 0 &&
        !word_load(&wal->slots[member_publisher_slot(wal->member)].reads_from) &&
        log_files_remove_all(wal_dir_fd(wal)) < 0)
        member_log(wal->member, "%s; the next start will remove it", error_message());
    return 0;
}

/* The list may show growth and names from after the redo epoch, so their records have to be durable first. */
int
log_checkpoint_finish(struct bufmgr *self, const struct log_checkpoint *checkpoint)
{
    struct wal *wal = self->wal;
    struct wal_state *state = wal->state;
    struct wal_checkpoint head = state->checkpoint;
    int status = wal_await(wal, wal_mark(wal));

    if (status < 0 || checkpoint->is_last)
        return status < 0 ? status : close_log(wal);
    head.epoch = word_load(&state->redo_epoch);
    head.position = word_load(&state->redo_position);
    status = checkpoint_file_write(
        wal_dir_fd(wal), &head,
        (struct wal_records){checkpoint->bindings, checkpoint->bindings
                                                       ? checkpoint->bindings + checkpoint->bindings_bytes
                                                       : NULL});
    if (status < 0)
        return status;
    word_store(&state->first_position, head.position);
    word_store(&state->first_epoch, head.epoch);
    word_store(&state->has_redo_epoch, false);
    return 0;
}
