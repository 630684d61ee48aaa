/* frame.c - seals an epoch, merges its commits from the rings, and writes them as one frame. */
#include "wal/frame.h"

#include "storage/xxh3.h"
#include "wal/disk.h"
#include "wal/room.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* The part of one ring that is still to be written. */
struct cursor {
    uint32_t number; /* of its next commit */
    uint32_t slot;
    uint32_t place, head;
};

struct wal_frame_writer {
    union {
        alignas(WAL_BLOCK_BYTES) struct wal_piece piece;
        char buffer[WAL_LARGEST_PIECE];
    };
    size_t used, capacity; /* of the buffer */
    uint64_t position;     /* of the piece */
    int status;            /* the frame's first error; nothing is written after it */

    int fd;
    struct log_file file;
    char name[LOG_FILE_NAME_BYTES];
    bool is_unsynced;

    struct cursor heap[MAX_BACKENDS + MAX_OWN_SLOTS]; /* by number */
    uint32_t heap_count;
};

/* ---- Pieces ---- */

static int
sync_file(struct wal *self)
{
    struct wal_frame_writer *writer = self->frame_writer;
    int status = writer->is_unsynced ? disk_sync(writer->fd, writer->name) : 0;

    member_count(self->member, COUNT_WAL_SYNCS, writer->is_unsynced);
    writer->is_unsynced = false;
    if (status < 0)
        wal_fail(self, status);
    return status;
}

/* Each file begins where the last one ended. Only a new writer has to look for its place. */
static int
find_file(struct wal *self, uint64_t position, struct log_file *file)
{
    struct log_files list;

    if (file->bytes > 0 && position == log_file_end(file)) {
        file->position = position;
        return 0;
    }

    int status = log_files_list(wal_dir_fd(self), &list);

    file->position = position;
    for (size_t i = 0; i < list.count; i++)
        if (list.files[i].position <= position && position < log_file_end(&list.files[i]))
            file->position = list.files[i].position;
    free(list.files);
    return status;
}

static int
turn_to_file(struct wal *self)
{
    struct wal_frame_writer *writer = self->frame_writer;
    int status = sync_file(self);

    descriptor_close(&writer->fd);
    if (status < 0 || (status = find_file(self, writer->position, &writer->file)) < 0 ||
        (status = log_file_open(wal_dir_fd(self), self->state->checkpoint.run, &writer->file, O_RDWR)) < 0)
        return status;
    writer->fd = status;
    log_file_name(writer->name, writer->file.position);
    fcntl(writer->fd, F_SETFL, O_DIRECT); /* only saves a copy, so a refusal does not matter */
    return 0;
}

static void
begin_piece(struct wal *self)
{
    struct wal_frame_writer *writer = self->frame_writer;

    if (writer->status == 0 &&
        (writer->fd < 0 || writer->position - writer->file.position >= writer->file.bytes))
        writer->status = turn_to_file(self);
    writer->used = sizeof writer->piece;
    writer->capacity = writer->status < 0
                           ? WAL_LARGEST_PIECE
                           : min_u64(WAL_LARGEST_PIECE, log_file_end(&writer->file) - writer->position);
}

/* The log never fills its last file. So if a reader finds no file where it goes on, one is missing. */
static void
end_piece(struct wal *self, bool is_last)
{
    struct wal_frame_writer *writer = self->frame_writer;
    struct wal_piece *piece = &writer->piece;
    size_t bytes = round_up(writer->used, WAL_BLOCK_BYTES);

    if (writer->status < 0 || (writer->status = room_insist(self, writer->position + bytes)) < 0)
        return;
    piece->position = writer->position;
    piece->bytes = (uint32_t) (writer->used - sizeof *piece);
    piece->is_last = is_last;
    piece->checksum = xxh3(writer->buffer + sizeof piece->checksum, writer->used - sizeof piece->checksum,
                           self->state->checkpoint.run);
    memset(writer->buffer + writer->used, 0, bytes - writer->used);
    writer->is_unsynced = true;
    writer->status = disk_write(writer->fd, writer->buffer, bytes,
                                WAL_BLOCK_BYTES + writer->position - writer->file.position, writer->name);
    writer->position += bytes;
}

static void
put(struct wal *self, const void *bytes, size_t length)
{
    struct wal_frame_writer *writer = self->frame_writer;

    for (const char *from = bytes; length > 0;) {
        if (writer->used == writer->capacity) {
            end_piece(self, false);
            begin_piece(self);
        }

        size_t part = min_u64(length, writer->capacity - writer->used);

        memcpy(writer->buffer + writer->used, from, part);
        writer->used += part;
        from += part;
        length -= part;
    }
}

/* ---- Commits ---- */

/* A loan's range is widened to multiples of 8, so it needs no padding. */
static void
put_commit(struct wal *self, uint32_t slot, const struct wal_commit *commit)
{
    put(self, &(struct wal_record){WAL_COMMIT, .number = (uint16_t) slot}, sizeof(struct wal_record));
    put(self, commit + 1, commit->bytes - sizeof *commit);
    for (uint32_t next = commit->first_loan; next; next = wal_loan(self, next - 1)->next) {
        const struct wal_record *record = &wal_loan(self, next - 1)->record;

        put(self, record, sizeof *record);
        if (record->length > 0)
            put(self, self->pages + (size_t) (next - 1) * self->page_bytes + record->value % self->page_bytes,
                record->length);
    }
}

/* False if the ring has no more of this epoch. It may have some of the next already. */
static bool
aim(struct wal *self, struct cursor *cursor, uint64_t epoch)
{
    cursor->number = cursor->place == cursor->head
                         ? 0
                         : stamp_number_in(wal_commit_at(self, cursor->slot, cursor->place)->stamp, epoch);
    if (!cursor->number && word_load(&self->slots[cursor->slot].tails[epoch & 1]) != cursor->place)
        word_store(&self->slots[cursor->slot].tails[epoch & 1], cursor->place);
    return cursor->number;
}

/* Ties go by slot, so that a successor's frame has the same bytes. */
static bool
precedes(const struct cursor *a, const struct cursor *b)
{
    return a->number < b->number || (a->number == b->number && a->slot < b->slot);
}

static void
sift_down(struct wal_frame_writer *writer, uint32_t at)
{
    struct cursor moving = writer->heap[at];

    for (uint32_t child; (child = 2 * at + 1) < writer->heap_count; at = child) {
        child += child + 1 < writer->heap_count && precedes(&writer->heap[child + 1], &writer->heap[child]);
        if (!precedes(&writer->heap[child], &moving))
            break;
        writer->heap[at] = writer->heap[child];
    }
    writer->heap[at] = moving;
}

/* A slot whose flag is still up has not tried since the last seal. When it does, it will read the new epoch.
 */
static void
seal_slots(struct wal *self, uint64_t epoch)
{
    struct wal_frame_writer *writer = self->frame_writer;
    const struct member *member = self->member;
    uint32_t backends = (uint32_t) word_load(&member->roster->slots_used);

    writer->heap_count = 0;
    for (uint32_t slot = 0; slot < member->slot_count; slot++) {
        if (slot == backends)
            slot = member->max_backends;

        struct wal_slot *entry = &self->slots[slot];

        if (!(word_load(&entry->commits) & COMMIT_SEALED))
            word_set(&entry->commits, COMMIT_SEALED);

        struct cursor cursor = {.slot = slot,
                                .place = (uint32_t) word_load(&entry->tails[~epoch & 1]),
                                .head = commit_head(word_load(&entry->commits))};

        if (aim(self, &cursor, epoch))
            writer->heap[writer->heap_count++] = cursor;
    }
    for (uint32_t at = writer->heap_count / 2; at-- > 0;)
        sift_down(writer, at);
}

/* In the order of their numbers, so that replay can take them as they come. Returns how many were backends'.
 */
static uint64_t
merge_commits(struct wal *self, uint64_t epoch)
{
    struct wal_frame_writer *writer = self->frame_writer;
    struct cursor *first = writer->heap;
    uint64_t commits = 0;

    while (writer->heap_count > 0) {
        const struct wal_commit *commit = wal_commit_at(self, first->slot, first->place);

        put_commit(self, first->slot, commit);
        commits += first->slot < self->member->max_backends;
        first->place += commit->bytes;
        if (!aim(self, first, epoch))
            *first = writer->heap[--writer->heap_count];
        sift_down(writer, 0);
    }
    return commits;
}

/* ---- Frames ---- */

/* What was reserved before this is for the old epoch, or for none. */
static void
raise_epoch(struct wal_state *state)
{
    AO_t epoch = word_load(&state->epoch);
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    word_store(&state->sealed_ns, (AO_t) now.tv_sec * NS_PER_S + (AO_t) now.tv_nsec);
    word_raise(&state->latest, epoch);
    word_store(&state->reserved_at_seal, word_load(&state->reserved));
    word_publish(&state->epoch, epoch + 1);
}

static void
announce(struct wal *self, uint64_t epoch, uint64_t end)
{
    struct wal_state *state = self->state;

    word_store(&state->ends[epoch & 1], end);
    word_store(&state->slack, word_load(&state->reserved_at_seal) - end);
    if (word_load(&state->redo_epoch) == epoch + 1)
        word_store(&state->redo_position, end);
    word_publish(&state->durable, epoch);
    wake_all(self->member, wait_key_of(WAIT_LOG, (uint32_t) epoch));
    if (room_is_wanted(self))
        wake_all(self->member, wait_key_of(WAIT_LOG_ROOM, 0));
}

static int
make_writer(struct wal *self)
{
    struct wal_frame_writer *writer = aligned_alloc(WAL_BLOCK_BYTES, sizeof *writer);

    if (!writer)
        return fail_os(ENOMEM, "cannot write the log");
    writer->fd = -1;
    writer->file = (struct log_file){0};
    writer->is_unsynced = false;
    self->frame_writer = writer;
    return 0;
}

int
frame_write_next(struct wal *self, struct frame_report *report)
{
    struct wal_state *state = self->state;
    uint64_t epoch = word_load(&state->durable) + 1;
    uint64_t start = word_load(&state->ends[~epoch & 1]);
    int status = wal_check(self);

    if (status < 0 || (!self->frame_writer && (status = make_writer(self)) < 0))
        return status;

    struct wal_frame_writer *writer = self->frame_writer;

    if (!frame_is_unfinished(state))
        raise_epoch(state);
    seal_slots(self, epoch);
    writer->piece = (struct wal_piece){.epoch = epoch, .time_ns = word_load(&state->sealed_ns)};
    writer->position = start;
    writer->status = 0;
    begin_piece(self);

    uint64_t commits = merge_commits(self, epoch);

    end_piece(self, true);
    if ((status = writer->status) < 0 || (status = sync_file(self)) < 0) {
        if (status != -ENOSPC && status != -EDQUOT && status != -ESHUTDOWN)
            wal_fail(self, status);
        return status == -EDQUOT ? -ENOSPC : status;
    }
    member_count(self->member, COUNT_WAL_BYTES, writer->position - start);
    member_count(self->member, COUNT_WAL_COMMITS, commits);
    *report =
        (struct frame_report){commits, clock_now(),
                              wait_count(self->member, wait_key_of(WAIT_LOG, (uint32_t) epoch)) +
                                  wait_count(self->member, wait_key_of(WAIT_LOG, (uint32_t) epoch + 1))};
    announce(self, epoch, writer->position);
    return 0;
}
