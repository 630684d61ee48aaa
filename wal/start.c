/* start.c - makes the log, when a pool first needs it. */
#include "wal/start.h"

#include "wal/catalog.h"
#include "wal/checkpoint_file.h"
#include "wal/disk.h"
#include "wal/room.h"

#include <signal.h>

int
wal_lock(struct wal *self, uint64_t deadline)
{
    return lwlock_own(self->member, &self->state->lock, wait_key_of(WAIT_WAL_LOCK, 0), deadline);
}

void
wal_unlock(struct wal *self)
{
    lwlock_disown(self->member, &self->state->lock, wait_key_of(WAIT_WAL_LOCK, 0));
}

static uint64_t
loan_offset(const struct wal *self, uint64_t descriptor)
{
    return self->loans_at + descriptor * sizeof(struct wal_loan);
}

/*
 * The pool may grow while the log starts. Each side stores its own word and then reads the other's, so at
 * least one of them gives the new buffers' loans their memory.
 */
int
wal_cover_buffers(struct wal *self, int segment_fd, uint32_t covered, uint32_t buffers)
{
    uint64_t from = loan_offset(self, covered);
    uint64_t to = loan_offset(self, buffers);

    word_publish(&self->state->grown_to, max_u64(word_load(&self->state->grown_to), buffers));
    return word_load(&self->state->wants_loans) && from < to
               ? segment_back_annex(self->segment, segment_fd, from, to - from)
               : 0;
}

/* All of the annex but the backends' rings, and the loans of buffers that the pool has never had. */
static int
back_common_part(struct wal *self)
{
    const struct settings *settings = &self->member->settings;
    uint64_t ends_at = loan_offset(self, settings_capacity(settings));

    word_publish(&self->state->wants_loans, true);

    uint64_t buffers = max_u64(word_load(&self->state->grown_to), settings->shared_buffers);
    int status = segment_back_annex(self->segment, self->segment_fd, 0, loan_offset(self, buffers));

    return status < 0 ? status
                      : segment_back_annex(self->segment, self->segment_fd, ends_at,
                                           self->backend_rings_at - ends_at);
}

/*
 * The checkpoint file names the run before any log file does, or a crash would leave files that look like
 * another directory's. It asks for a replay only once they exist. The syncs of these steps cover the
 * directories.
 */
static int
make_log(struct wal *self)
{
    struct wal_state *state = self->state;
    struct wal_checkpoint *head = &state->checkpoint;
    int dir_fd = wal_dir_fd(self);
    int status;

    head->needs_replay = false;
    if ((status = back_common_part(self)) < 0 || (status = catalog_make(dir_fd)) < 0 ||
        (status = log_files_check_own(dir_fd, head->run)) < 0 ||
        (status = disk_identify(dir_fd, ".", &head->directory)) < 0 ||
        (status = disk_identify(dir_fd, WAL_DIRECTORY, &head->log_directory)) < 0 ||
        (status = checkpoint_file_write(dir_fd, head, (struct wal_records){0})) < 0 ||
        (status = room_make(self)) < 0)
        return status;
    head->needs_replay = true;
    if ((status = checkpoint_file_write(dir_fd, head, (struct wal_records){0})) < 0)
        return status;
    word_store(&state->has_catalog, true);
    word_publish(&state->started, true);
    return 0;
}

int
wal_start(struct wal *self)
{
    const struct member *member = self->member;

    if (word_load(&self->state->started))
        return 0;

    int status = wal_lock(self, NO_DEADLINE);

    if (status < 0)
        return status;
    /* The last checkpoint takes the lock too, and must not be followed by a log that it has not closed. */
    if (!word_load(&self->state->started))
        status = member_pool_open(member) ? make_log(self) : member_fail_closed(member);
    wal_unlock(self);
    if (status == 0 && member_launcher_lives(member))
        kill((pid_t) word_load(&member->slots[member_launcher_slot(member)].pid), SIGUSR1);
    return status;
}

int
wal_back_ring(struct wal *self, uint32_t slot)
{
    if (slot >= self->member->max_backends || word_load(&self->slots[slot].has_ring))
        return 0;

    int status = segment_back_annex(self->segment, self->segment_fd, wal_ring_offset(self, slot),
                                    wal_ring_stride(self->ring_bytes));

    word_store(&self->slots[slot].has_ring, status == 0);
    return status;
}
