/* checkpoint.c - writes and syncs every file. */
#include "worker/checkpoint.h"

#include "aio/serve.h"
#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/stall.h"
#include "storage/sync.h"
#include "wal/room.h"
#include "wal/start.h"
#include "worker/log_checkpoint.h"
#include "worker/logging.h"
#include "worker/warmer.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLICE_PAGES = 256,
    LONGEST_PAUSE_MS = 100,
    STAND_IN_PAUSE_MS = 100,
    RETRY_PAUSE_MS = 100
};

/*
 * A checkpoint that nobody asked for spreads its writes over half of checkpoint_timeout. It hurries if
 * somebody asks for one, or if the log would otherwise fill first.
 */
struct pace {
    const struct checkpoint_board *board;
    uint64_t pause_ns;  /* after each slice; 0 at full speed */
    bool avoids_stalls; /* passes over the files on which other workers are stuck */
    bool of_log;        /* this part is of the bound files. The other is of the rest. */
    uint64_t pages, pages_done;
};

static bool
is_requested(const struct checkpoint_board *board)
{
    return word_load(&board->requested) != word_load(&board->done);
}

static uint64_t
next_timed(const struct bufmgr *self, uint64_t last)
{
    return last + member_setting(self->member, checkpoint_timeout) * NS_PER_MS;
}

/*
 * With `last`, the deadline is checkpoint_timeout after that, whatever a reload makes of it meanwhile.
 * Returns early for a request, or once the log needs a checkpoint so urgently. Minds the ring meanwhile,
 * where a predecessor may have left writes.
 */
static int
rest_until(struct bufmgr *self, const struct checkpoint_board *board, uint64_t deadline, uint64_t last,
           AO_t urgency)
{
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_TIMER, 0), deadline);
    int status = 0;

    aio_step_aside(self->aio);
    stall_end(self->storage);
    while (status == 0 && !is_requested(board) && word_load(&self->wal->state->urgency) < urgency) {
        descriptors_close_stale(self->storage);
        if (last)
            waiter.deadline = next_timed(self, last);
        status = wait_step(&waiter, NULL, 0);
    }
    wait_end(&waiter);
    stall_begin(self->storage, task_on_path(OP_CHECKPOINT, ""));
    return status == -ETIMEDOUT ? 0 : status;
}

static int
pause_after_slice(struct bufmgr *self, struct pace *pace)
{
    uint64_t used = room_used(self->wal);
    uint64_t share_used = (max_u64(used, ROOM_USED_TO_BEGIN) - ROOM_USED_TO_BEGIN) * pace->pages;

    pace->pages_done += SLICE_PAGES;
    if (!pace->pause_ns || (word_load(&self->wal->state->lock.word) & LOCK_SLEEPERS) ||
        (pace->of_log && share_used > pace->pages_done * (ROOM_USED_TO_HURRY - ROOM_USED_TO_BEGIN)))
        return 0;
    return rest_until(self, pace->board, clock_now() + pace->pause_ns, 0,
                      pace->of_log ? WAL_HURRIED_CHECKPOINT : WAL_PACED_CHECKPOINT);
}

static int
write_file(struct bufmgr *self, file_id file, struct pace *pace)
{
    bool direct = self->member->settings.io_direct;
    struct first_error error = {0};
    struct dirty_page *pages;
    size_t count;

    /* Slices would only empty the queue of a direct write that is in a hurry. */
    if (direct && !pace->pause_ns)
        return writeback_file(self, file);
    first_error_note(&error, writeback_plan(self, file, &pages, &count));
    for (size_t done = 0; done < count; done += SLICE_PAGES) {
        size_t slice = min_u64(count - done, SLICE_PAGES);

        if (done > 0)
            first_error_note(&error, pause_after_slice(self, pace));
        if (first_error_note(&error, writeback_pages(self, pages + done, slice)) == 0 && !direct &&
            done + slice < count)
            sync_begin_early(self->storage, file, tag_block(pages[done].tag),
                             tag_block(pages[done + slice - 1].tag));
    }
    free(pages);
    return first_error_raise(&error);
}

/* A file that was unlinked meanwhile, or was deleted from outside and is closed, has nothing left to lose. */
static int
excuse_if_gone(struct bufmgr *self, file_id file, uint64_t generation, int status)
{
    struct first_error error = {0};

    if (first_error_note(&error, status) == -ESTALE)
        call_make(self->aio, &(struct request){.op = OP_SWEEP, .file = NO_FILE});
    return word_load(&self->storage->files[file].generation) == generation ? first_error_raise(&error) : 0;
}

/* False if the file is to be passed over. One that is bound or unbound meanwhile is synced by that. */
static bool
turn_to(struct bufmgr *self, const struct pace *pace, file_id file)
{
    if (logging_is_bound(self, file) != pace->of_log ||
        (pace->avoids_stalls && !pace->of_log && stall_has_file(self->storage, file)))
        return false;
    stall_turn_to(self->storage, file);
    return true;
}

/* A file that was lost is reported only if nothing else is: waiting will not cure it. */
struct failures {
    struct first_error first, lost_file;
};

static bool
note(struct failures *failures, int status)
{
    return first_error_note(status == -ESTALE ? &failures->lost_file : &failures->first, status) == 0;
}

static int
report(const struct failures *failures)
{
    return first_error_raise(failures->first.status < 0 ? &failures->first : &failures->lost_file);
}

static bool
write_files(struct bufmgr *self, struct pace *pace, struct failures *failures)
{
    bool succeeded = true;

    for (file_id file = 0; file < storage_entries_used(self->storage); file++) {
        uint64_t generation = word_load(&self->storage->files[file].generation);

        if (writeback_is_owed(self, file) && turn_to(self, pace, file))
            succeeded &= note(failures, excuse_if_gone(self, file, generation, write_file(self, file, pace)));
    }
    return succeeded;
}

static bool
sync_files(struct bufmgr *self, const struct pace *pace, bool thorough, struct failures *failures)
{
    struct storage *storage = self->storage;
    bool succeeded = true;

    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        uint64_t generation = word_load(&storage->files[file].generation);
        bool owed =
            sync_is_owed(storage, file) || (thorough && word_load(&storage->files[file].never_synced));

        if (owed && turn_to(self, pace, file))
            succeeded &=
                note(failures, excuse_if_gone(self, file, generation, sync_file(storage, file, thorough)));
    }
    return succeeded;
}

static bool
has_stalled_bound_file(const struct bufmgr *self)
{
    for (file_id file = 0; file < storage_entries_used(self->storage); file++)
        if (logging_is_bound(self, file) && stall_has_file(self->storage, file))
            return true;
    return false;
}

static void
checkpoint_bound_files(struct bufmgr *self, struct pace *pace, struct failures *failures)
{
    struct log_checkpoint log;
    int status = log_checkpoint_begin(self, &log);

    if (status != LOG_IS_CHECKPOINTED && note(failures, status)) {
        bool ready = write_files(self, pace, failures) && note(failures, log_checkpoint_list(self, &log));

        if (sync_files(self, pace, false, failures) && ready)
            note(failures, log_checkpoint_finish(self, &log));
    }
    free(log.bindings);
}

/* It comes first and stands alone, so that no other file's failure or slowness keeps the log from being
 * reused. */
static void
checkpoint_log(struct bufmgr *self, struct pace pace, struct failures *failures)
{
    /* Once the pool has closed we take the lock in any case: a worker may be starting the log. */
    if ((!word_load(&self->wal->state->started) && member_pool_open(self->member)) ||
        (pace.avoids_stalls && has_stalled_bound_file(self)))
        return;

    int status = wal_lock(self->wal, pace.avoids_stalls ? NO_WAITING : NO_DEADLINE);

    if (status == -EAGAIN || !note(failures, status))
        return;
    pace.of_log = true;
    checkpoint_bound_files(self, &pace, failures);
    wal_unlock(self->wal);
    room_note_checkpoint(self->wal, report(failures));
}

static int
checkpoint(struct bufmgr *self, struct pace pace, bool thorough)
{
    struct failures failures = {0};

    checkpoint_log(self, pace, &failures);
    write_files(self, &pace, &failures);
    sync_files(self, &pace, thorough, &failures);
    note(&failures, sync_check_pool(self->storage));
    member_count(self->member, COUNT_CHECKPOINTS, report(&failures) == 0 && !pace.avoids_stalls);
    return report(&failures);
}

int
checkpoint_now(struct bufmgr *self, bool thorough)
{
    warmer_request_note(self);
    return checkpoint(self, (struct pace){0}, thorough);
}

/* Once the log has failed, the pages of its files can never be written. The next start recovers them from it.
 */
bool
checkpoint_left_pages(const struct bufmgr *self)
{
    const struct storage *storage = self->storage;
    bool log_has_failed = word_load(&self->wal->state->has_failed);

    for (file_id file = 0; file < storage_entries_used(storage); file++)
        if (storage_in_use(storage, file) && !(log_has_failed && logging_is_bound(self, file)) &&
            (writeback_is_owed(self, file) ||
             (sync_is_owed(storage, file) && !sync_has_failed(storage, file))))
            return true;
    return false;
}

uint64_t
checkpoint_request(const struct member *member, struct checkpoint_board *board)
{
    uint64_t request = word_add(&board->requested, 1) + 1;

    wake_slot(member, member_checkpointer_slot(member), wait_key_of(WAIT_TIMER, 0));
    return request;
}

int
checkpoint_outcome(const struct checkpoint_board *board)
{
    return board->status < 0 ? fail(-board->status, "%s", board->message) : 0;
}

static int
serve_request(struct bufmgr *self, struct checkpoint_board *board)
{
    const struct member *member = self->member;
    uint64_t request = word_load(&board->requested);
    int status = checkpoint_now(self, member_pool_open(member));

    /* A step that failed may have been made good by a later one. A stop must not then report a loss. */
    if (status < 0 && !checkpoint_left_pages(self))
        status = checkpoint_now(self, false);
    board->status = status;
    board->pages_left = status < 0 && checkpoint_left_pages(self);
    (void) snprintf(board->message, sizeof board->message, "%s", status < 0 ? error_message() : "");
    warmer_await_note(self);
    word_store(&board->done, request);
    if (member_launcher_lives(member))
        kill((pid_t) word_load(&member->slots[member_launcher_slot(member)].pid), SIGUSR1);
    return status;
}

static struct pace
gentle_pace(const struct bufmgr *self, const struct checkpoint_board *board)
{
    uint64_t spread_ns = member_setting(self->member, checkpoint_timeout) * NS_PER_MS / 2;
    uint64_t dirty = 0;

    for (buffer_id buffer = 0; buffer < bufmgr_span(self); buffer++)
        dirty += (word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_DIRTY) != 0;
    return (struct pace){board, min_u64(spread_ns / (dirty / SLICE_PAGES + 1), LONGEST_PAUSE_MS * NS_PER_MS),
                         .pages = dirty};
}

static int
serve_timer(struct bufmgr *self, const struct checkpoint_board *board)
{
    bool owed = log_checkpoint_is_owed(self);

    warmer_request_note(self);
    /* An idle pool does not pay for a pass over its buffers. */
    for (file_id file = 0; !owed && file < storage_entries_used(self->storage); file++)
        owed = storage_in_use(self->storage, file) &&
               (writeback_is_owed(self, file) || sync_is_owed(self->storage, file));
    return owed ? checkpoint(self, gentle_pace(self, board), false) : 0;
}

static int
serve_log(struct bufmgr *self, const struct checkpoint_board *board)
{
    struct failures failures = {0};
    bool hurries = word_load(&self->wal->state->urgency) == WAL_HURRIED_CHECKPOINT;

    checkpoint_log(self, hurries ? (struct pace){0} : gentle_pace(self, board), &failures);
    member_count(self->member, COUNT_CHECKPOINTS, report(&failures) == 0);
    return report(&failures);
}

void
checkpointer_run(struct bufmgr *self, struct checkpoint_board *board)
{
    uint64_t last = clock_now();
    int last_status = 0;

    while (rest_until(self, board, NO_DEADLINE, last, WAL_PACED_CHECKPOINT) == 0 &&
           member_check_cancel(self->member) == 0) {
        bool for_log = !is_requested(board) && clock_now() < next_timed(self, last);

        if (!for_log)
            last = clock_now();

        int status = for_log               ? serve_log(self, board)
                     : is_requested(board) ? serve_request(self, board)
                                           : serve_timer(self, board);

        if (status < 0 && status != last_status && status != -ESHUTDOWN)
            member_log(self->member, "checkpoint failed: %s", error_message());
        last_status = status;
        if (status < 0 && for_log) /* the log will ask again at once */
            rest_until(self, board, clock_after_ms(RETRY_PAUSE_MS), 0, WAL_HURRIED_CHECKPOINT + 1);
    }
}

/* It answers no request, since the pool is not whole on disk. But a stop that hangs has then saved all else.
 */
void
checkpointer_stand_in(struct bufmgr *self, struct checkpoint_board *board)
{
    uint64_t next = 0;
    AO_t seen = 0;

    while (member_check_cancel(self->member) == 0 && stall_has_op(self->storage, OP_CHECKPOINT)) {
        if (clock_now() < next && word_load(&board->requested) == seen) {
            descriptors_close_stale(self->storage);
            clock_sleep(STAND_IN_PAUSE_MS * NS_PER_MS);
            if (!word_load(&self->wal->state->urgency))
                continue;
        }
        seen = word_load(&board->requested);
        next = next_timed(self, clock_now());
        stall_begin(self->storage, task_on_path(OP_CHECKPOINT, ""));
        if (checkpoint(self, (struct pace){.avoids_stalls = true}, false) < 0)
            member_log(self->member, "checkpoint failed: %s", error_message());
        stall_end(self->storage);
    }
}
