/* checkpoint.c - writes and syncs every file. */
#include "worker/checkpoint.h"

#include "aio/serve.h"
#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/stall.h"
#include "storage/sync.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SLICE_PAGES = 256,
    LONGEST_PAUSE_MS = 100,
    STAND_IN_PAUSE_MS = 100
};

/* A timed checkpoint spreads its writes over half of checkpoint_timeout, until somebody asks for one. */
struct pace {
    const struct checkpoint_board *board;
    uint64_t pause_ns;  /* after each slice; 0 at full speed */
    bool avoids_stalls; /* passes over the files on which other workers are stuck */
};

static bool
is_requested(const struct checkpoint_board *board)
{
    return word_load(&board->requested) != word_load(&board->done);
}

/* Returns early for a request. Minds the ring meanwhile, where a predecessor may have left writes. */
static int
rest_until(struct bufmgr *self, const struct checkpoint_board *board, uint64_t deadline)
{
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_TIMER, 0), deadline);
    int status = 0;

    aio_step_aside(self->aio);
    stall_end(self->storage);
    while (status == 0 && !is_requested(board)) {
        descriptors_close_stale(self->storage);
        status = wait_step(&waiter, NULL, 0);
    }
    wait_end(&waiter);
    stall_begin(self->storage, task_on_path(OP_CHECKPOINT, ""));
    return status == -ETIMEDOUT ? 0 : status;
}

static int
write_file(struct bufmgr *self, file_id file, const struct pace *pace)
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

        if (done > 0 && pace->pause_ns)
            first_error_note(&error, rest_until(self, pace->board, clock_now() + pace->pause_ns));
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

/* False if the file is to be passed over. */
static bool
turn_to(struct bufmgr *self, const struct pace *pace, file_id file)
{
    if (pace->avoids_stalls && stall_has_file(self->storage, file))
        return false;
    stall_turn_to(self->storage, file);
    return true;
}

static int
checkpoint(struct bufmgr *self, const struct pace *pace, bool thorough)
{
    struct storage *storage = self->storage;
    struct first_error error = {0};
    struct first_error lost_file = {0}; /* reported only if nothing else is: waiting will not cure it */

    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        uint64_t generation = word_load(&storage->files[file].generation);

        int status = writeback_is_owed(self, file) && turn_to(self, pace, file)
                         ? excuse_if_gone(self, file, generation, write_file(self, file, pace))
                         : 0;

        first_error_note(status == -ESTALE ? &lost_file : &error, status);
    }
    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        uint64_t generation = word_load(&storage->files[file].generation);

        bool owed =
            sync_is_owed(storage, file) || (thorough && word_load(&storage->files[file].never_synced));
        int status = owed && turn_to(self, pace, file)
                         ? excuse_if_gone(self, file, generation, sync_file(storage, file, thorough))
                         : 0;

        first_error_note(status == -ESTALE ? &lost_file : &error, status);
    }
    first_error_note(&error, sync_check_pool(storage));
    first_error_note(&error, first_error_raise(&lost_file));
    member_count(self->member, COUNT_CHECKPOINTS, error.status == 0 && !pace->avoids_stalls);
    return first_error_raise(&error);
}

int
checkpoint_now(struct bufmgr *self, bool thorough)
{
    return checkpoint(self, &(struct pace){0}, thorough);
}

bool
checkpoint_left_pages(const struct bufmgr *self)
{
    const struct storage *storage = self->storage;

    for (file_id file = 0; file < storage_entries_used(storage); file++)
        if (storage_in_use(storage, file) &&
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
    word_store(&board->done, request);
    if (member_launcher_lives(member))
        kill((pid_t) word_load(&member->slots[member_launcher_slot(member)].pid), SIGUSR1);
    return status;
}

static int
serve_timer(struct bufmgr *self, const struct checkpoint_board *board)
{
    uint64_t spread_ns = self->member->settings.checkpoint_timeout * NS_PER_MS / 2;
    uint64_t dirty = 0;
    bool owed = false;

    /* An idle pool does not pay for a pass over its buffers. */
    for (file_id file = 0; !owed && file < storage_entries_used(self->storage); file++)
        owed = storage_in_use(self->storage, file) &&
               (writeback_is_owed(self, file) || sync_is_owed(self->storage, file));
    if (!owed)
        return 0;
    for (buffer_id buffer = 0; buffer < self->buffers; buffer++)
        dirty += (word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_DIRTY) != 0;

    struct pace pace = {
        board, .pause_ns = min_u64(spread_ns / (dirty / SLICE_PAGES + 1), LONGEST_PAUSE_MS * NS_PER_MS)};

    return checkpoint(self, &pace, false);
}

void
checkpointer_run(struct bufmgr *self, struct checkpoint_board *board)
{
    uint64_t next = clock_after_ms(self->member->settings.checkpoint_timeout);
    int last_status = 0;

    while (rest_until(self, board, next) == 0 && member_check_cancel(self->member) == 0) {
        next = clock_after_ms(self->member->settings.checkpoint_timeout);

        int status = is_requested(board) ? serve_request(self, board) : serve_timer(self, board);

        if (status < 0 && status != last_status && status != -ESHUTDOWN)
            member_log(self->member, "checkpoint failed: %s", error_message());
        last_status = status;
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
            continue;
        }
        seen = word_load(&board->requested);
        next = clock_after_ms(self->member->settings.checkpoint_timeout);
        stall_begin(self->storage, task_on_path(OP_CHECKPOINT, ""));
        if (checkpoint(self, &(struct pace){.avoids_stalls = true}, false) < 0)
            member_log(self->member, "checkpoint failed: %s", error_message());
        stall_end(self->storage);
    }
}
