/* room.c - reserving room in the log, and making more. */
#include "wal/room.h"

#include "aio/io.h"
#include "aio/queue.h"
#include "wal/disk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LARGEST_RESERVATION = 64 << 10,
    /* A pool that logs little should not have to write large files first. They grow with the log. */
    FIRST_FILE_BYTES = 512 << 10,
    USUAL_FILE_BYTES = 16 << 20,
    FEWEST_FILES = 16,
    MOST_FILES_IN_LOG = 256,
    FILES_AHEAD = 2,

    NEED_LASTS_MS = 50, /* a waiter that is stopped must not keep others out */
    LOOK_AGAIN_MS = 10,
    RETRY_AFTER_FAILURE_MS = 50,
};

static uint64_t
most_bytes(const struct wal *self)
{
    return (uint64_t) member_setting(self->member, max_wal_size) * self->page_bytes;
}

/* These two count the header's block. */
static uint64_t
largest_file(uint64_t most)
{
    uint64_t bytes = min_u64(most / FEWEST_FILES, max_u64(USUAL_FILE_BYTES, most / MOST_FILES_IN_LOG));

    return bytes / WAL_BLOCK_BYTES * WAL_BLOCK_BYTES;
}

static uint64_t
next_file(const struct wal *self)
{
    return min_u64(largest_file(most_bytes(self)),
                   max_u64(FIRST_FILE_BYTES,
                           word_load(&self->state->allocated) / 2 / WAL_BLOCK_BYTES * WAL_BLOCK_BYTES));
}

/* One file is partly behind the checkpoint, one may not fit, and one makes up for the small ones' headers. */
static uint64_t
largest_commit(const struct wal *self)
{
    uint64_t most = most_bytes(self);

    return (most / largest_file(most) - 3) * (largest_file(most) - WAL_BLOCK_BYTES) - WAL_MARGIN_BYTES;
}

static uint64_t
projected_end(const struct wal_state *state)
{
    AO_t slack = word_load(&state->slack);

    return word_load(&state->reserved) - slack;
}

static uint64_t
waiting_need(const struct wal_state *state)
{
    uint64_t need = word_load(&state->need);

    return need && clock_now() < word_load(&state->need_lasts_until) ? need : 0;
}

bool
room_is_wanted(const struct wal *self)
{
    return waiting_need(self->state) > 0;
}

/* ---- Reserving ---- */

/* With the headers of the pieces that they will be cut into. */
static uint64_t
on_disk(uint64_t bytes)
{
    return bytes + bytes / 1024 + 1;
}

/* Small commits leave room for a larger one that is waiting, or it might never find enough at once. */
static bool
try_reserve(struct wal_state *state, uint64_t bytes, uint64_t own_need)
{
    uint64_t need = waiting_need(state);
    uint64_t spare = WAL_MARGIN_BYTES + (need > own_need ? need : 0);

    for (;;) {
        AO_t reserved = word_load(&state->reserved);

        if (reserved - word_load(&state->slack) + on_disk(bytes) + spare > word_load(&state->allocated) &&
            word_load(&state->reserved) == reserved)
            return false;
        if (word_swap_if(&state->reserved, reserved, reserved + on_disk(bytes)))
            return true;
    }
}

static void
show_need(const struct wal *self, uint64_t need)
{
    struct wal_state *state = self->state;

    if (need >= waiting_need(state)) {
        word_store(&state->need, need);
        word_publish(&state->need_lasts_until, clock_after_ms(NEED_LASTS_MS));
    }
    wal_wake_writer(self);
}

static int
report_setback(const struct wal_state *state)
{
    return fail((int) word_load(&state->setback.code), "the write-ahead log is full: %.1200s",
                state->setback.message);
}

/*
 * Fails only if a try at making room does so meanwhile. The next commit will have another made. It also ends
 * if a reload lowers the bound so far that the room can never come.
 */
static int
await_room(struct wal *self, uint64_t need)
{
    struct wal_state *state = self->state;
    AO_t setbacks = word_load(&state->setbacks);
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_LOG_ROOM, 0), NO_DEADLINE);
    int status = 0;

    while (status == 0 && need <= largest_commit(self) &&
           projected_end(state) + WAL_MARGIN_BYTES + need +
                   (waiting_need(state) > need ? waiting_need(state) : 0) >
               word_load(&state->allocated)) {
        show_need(self, need);
        waiter.spins_left = 0;
        waiter.look_again_at = clock_after_ms(LOOK_AGAIN_MS);
        if ((status = wal_check(self)) == 0)
            status =
                word_load(&state->setbacks) == setbacks ? wait_step(&waiter, NULL, 0) : report_setback(state);
    }
    wait_end(&waiter);
    if (status < 0)
        word_swap_if(&state->need, need, 0);
    return status < 0 ? status : ROOM_WAITED;
}

/* Each reservation in an epoch is twice the last, so they are few, and waste no more than they hold. */
int
room_reserve_slowly(struct wal *self, uint64_t epoch, uint64_t bytes)
{
    struct wal_state *state = self->state;
    uint64_t need = on_disk(bytes);
    uint64_t ample = self->reserved_in == epoch ? min_u64(2 * self->reserved_bytes, LARGEST_RESERVATION) : 0;

    if (need > largest_commit(self))
        return fail(E2BIG,
                    "this commit needs %" PRIu64 "kB of the write-ahead log, which can take %" PRIu64
                    "kB at once; split it, or raise max_wal_size",
                    divide_up(need, 1024), largest_commit(self) / 1024);
    if (ample <= bytes || !try_reserve(state, ample, need)) {
        ample = bytes;
        if (!try_reserve(state, bytes, need))
            return await_room(self, need);
    }
    if (word_load(&state->need) == need)
        word_swap_if(&state->need, need, 0);
    self->reserved_in = epoch;
    self->reserved_bytes = ample;
    self->reserved_left = ample - bytes;
    return 0;
}

void
room_take(struct wal *self, uint64_t bytes)
{
    word_add(&self->state->reserved, on_disk(bytes));
}

int
room_check_for_worker(struct wal *self)
{
    const struct wal_state *state = self->state;

    if (projected_end(state) + WAL_MARGIN_BYTES / 2 <= word_load(&state->allocated))
        return 0;
    show_need(self, 1);
    return word_load(&state->setback.code) ? report_setback(state) : -EAGAIN;
}

/* ---- Making more ---- */

uint64_t
room_used(const struct wal *self)
{
    const struct wal_state *state = self->state;
    uint64_t first = word_load(&state->first_position);
    uint64_t end = word_load(&state->ends[word_load(&state->durable) & 1]);

    return (end - min_u64(first, end)) / (most_bytes(self) / 1000);
}

void
room_ask_for_checkpoint(const struct wal *self, enum wal_urgency urgency)
{
    if (word_load(&self->state->urgency) >= urgency)
        return;
    word_raise(&self->state->urgency, urgency);
    wake_slot(self->member, member_checkpointer_slot(self->member), wait_key_of(WAIT_TIMER, 0));
}

static void
note_setback(struct wal *self, int status)
{
    struct wal_state *state = self->state;

    if (!word_load(&state->setback.code))
        member_log(self->member, "cannot make room in the write-ahead log: %s", error_message());
    wal_error_store(&state->setback, status);
    word_add(&state->setbacks, 1);
}

void
room_note_checkpoint(struct wal *self, int status)
{
    word_store(&self->state->urgency, WAL_NO_CHECKPOINT);
    if (status < 0)
        note_setback(self, status);
    else
        word_publish(&self->state->make_room_from, 0);
    wal_wake_writer(self);
}

static uint64_t
goal(const struct wal *self)
{
    uint64_t end = max_u64(projected_end(self->state), word_load(&self->state->insisted));
    uint64_t ahead = FILES_AHEAD * min_u64(next_file(self), end + FIRST_FILE_BYTES / 4);

    return end + WAL_MARGIN_BYTES + max_u64(ahead, waiting_need(self->state));
}

/* A tail's wish is granted only for as long as the bound leaves room for a new file. */
static bool
may_reuse(const struct wal *self, const struct log_file *file, bool has_choice)
{
    for (uint32_t slot = 0; has_choice && slot < self->member->slot_count; slot++)
        if (word_load(&self->slots[slot].reads_from) - 1 < log_file_end(file))
            return false;
    return log_file_end(file) <= word_load(&self->state->first_position);
}

enum {
    AT_THE_BOUND = 1
};

/* The last file may be a dead worker's, which has not been announced yet. */
static int
add_file(struct wal *self, const struct log_files *list, bool past_the_bound)
{
    struct wal_state *state = self->state;
    struct log_file file = {.position = list->count > 0 ? log_file_end(&list->files[list->count - 1]) : 0};
    uint64_t total = next_file(self);
    int status = 0;

    /* A file from the time of a higher bound counts as one of today's, or it alone could fill the log. */
    for (size_t i = 0; i < list->count; i++)
        total += min_u64(WAL_BLOCK_BYTES + list->files[i].bytes, largest_file(most_bytes(self)));
    if (file.position <= word_load(&state->allocated)) {
        bool may_grow = total <= most_bytes(self);
        const struct log_file *spare =
            list->count > 1 && may_reuse(self, list->files, may_grow) ? list->files : NULL;

        if (!spare && !may_grow && !past_the_bound)
            return AT_THE_BOUND;
        file = (struct log_file){word_load(&state->allocated),
                                 spare ? spare->bytes : next_file(self) - WAL_BLOCK_BYTES};
        status = log_file_add(wal_dir_fd(self), state->checkpoint.run, &file, spare);
    }
    if (status < 0)
        return status;
    /* A second try at this sync could succeed with the name still not on disk. */
    if ((status = disk_sync_directory(wal_dir_fd(self), WAL_DIRECTORY)) < 0 && status != -EMFILE) {
        wal_fail(self, status);
        return status;
    }
    if (status == 0) {
        word_raise(&state->allocated, log_file_end(&file));
        word_store(&state->setback.code, 0);
    }
    return status;
}

/* Would a checkpoint now let a file be reused? */
static bool
checkpoint_would_help(const struct wal *self, const struct log_files *list)
{
    const struct wal_state *state = self->state;

    return list->count > 1 && word_load(&state->latest) >= word_load(&state->first_epoch) &&
           log_file_end(list->files) <= word_load(&state->ends[word_load(&state->durable) & 1]);
}

static bool
needs_trimming(const struct wal *self)
{
    const struct wal_state *state = self->state;

    return word_load(&state->fitted_to) != most_bytes(self) ||
           word_load(&state->surplus_until) - 1 < word_load(&state->first_position);
}

static bool
needs_errand(const struct wal *self)
{
    return word_load(&self->state->allocated) < goal(self) || needs_trimming(self);
}

/* Removes old files for as long as the log is over its bound, as it can be after a reload. */
static void
trim(struct wal *self, struct log_files list)
{
    char name[LOG_FILE_NAME_BYTES];
    uint64_t most = most_bytes(self);
    uint64_t first_position = word_load(&self->state->first_position);
    uint64_t total = 0;

    for (size_t i = 0; i < list.count; i++)
        total += WAL_BLOCK_BYTES + list.files[i].bytes;
    for (; total > most && list.count > 1 && may_reuse(self, list.files, false); list.files++, list.count--) {
        if (unlinkat(wal_dir_fd(self), log_file_name(name, list.files->position), 0) != 0)
            member_log(self->member, "cannot remove %s: %m", name);
        total -= WAL_BLOCK_BYTES + list.files->bytes;
    }

    bool is_over = total > most && list.count > 0;

    word_store(&self->state->surplus_until,
               is_over ? max_u64(log_file_end(list.files), first_position + 1) : 0);
    word_store(&self->state->fitted_to, most);
    if (is_over && checkpoint_would_help(self, &list))
        room_ask_for_checkpoint(self, WAL_HURRIED_CHECKPOINT);
}

int
room_make(struct wal *self)
{
    struct wal_state *state = self->state;
    int status = 0;

    while (status == 0 && needs_errand(self) && !word_load(&state->closed) &&
           (status = wal_check(self)) == 0) {
        struct log_files list;

        if ((status = log_files_list(wal_dir_fd(self), &list)) == 0 && needs_trimming(self))
            trim(self, list);
        else if (status == 0 && word_load(&state->allocated) < goal(self))
            status = add_file(self, &list, word_load(&state->allocated) <= word_load(&state->insisted));
        if (status != 0) {
            word_store(&state->make_room_from,
                       clock_after_ms(status < 0 ? RETRY_AFTER_FAILURE_MS : LOOK_AGAIN_MS));
            if (checkpoint_would_help(self, &list))
                room_ask_for_checkpoint(self, WAL_HURRIED_CHECKPOINT);
            else if (status < 0)
                note_setback(self, status);
        }
        free(list.files);
        wake_all(self->member, wait_key_of(WAIT_LOG_ROOM, 0));
    }
    return status < 0 ? status : 0;
}

/* The writer's first handle is always the errand's, so there is one at a time, whoever has died. */
static aio_ref
errand(const struct wal *self)
{
    return aio_current(self->aio, member_wal_writer_slot(self->member) * self->aio->slot_handles);
}

static void
start_errand(struct wal *self)
{
    aio_ref ref;

    if (aio_finished(self->aio, errand(self)) &&
        aio_acquire_first(self->aio, self->make_room_op, NO_FILE, &ref) == 0) {
        aio_start(self->aio, ref, AIO_START_BY_WORKER);
        queue_post(self->aio, aio_index(ref), true);
    }
}

int
room_await_errand(struct wal *self)
{
    return aio_wait(self->aio, errand(self), NO_DEADLINE);
}

void
room_look_ahead(struct wal *self)
{
    struct wal_state *state = self->state;
    uint64_t used = room_used(self);

    if (word_load(&state->has_failed) || word_load(&state->closed))
        return;
    if (used >= ROOM_USED_TO_BEGIN)
        room_ask_for_checkpoint(self,
                                used >= ROOM_USED_TO_HURRY ? WAL_HURRIED_CHECKPOINT : WAL_PACED_CHECKPOINT);
    if (needs_errand(self) && clock_now() >= word_load(&state->make_room_from))
        start_errand(self);
}

/* Waiting for the errand runs it here, if all the other workers are waiting for us. An heir works alone. */
int
room_insist(struct wal *self, uint64_t position)
{
    struct wal_state *state = self->state;

    if (likely(word_load(&state->allocated) > position))
        return 0;
    word_store(&state->insisted, position);
    for (int tries = 0; tries < 2 && word_load(&state->allocated) <= position; tries++) {
        if (!self->member->is_heir)
            start_errand(self);

        int status = self->member->is_heir ? room_make(self) : room_await_errand(self);

        if (status < 0)
            return status;
    }
    return word_load(&state->allocated) > position ? 0
                                                   : fail_os(ENOSPC, "cannot make a file in " WAL_DIRECTORY);
}
