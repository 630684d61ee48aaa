/* reader.c - reads the log's frames. */
#include "wal/reader.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "storage/xxh3.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    WINDOW_BYTES = WAL_LARGEST_PIECE + WAL_BLOCK_BYTES,
    LEAST_READ_BYTES = 128 << 10
};

struct wal_reader
wal_reader_begin(int dir_fd, const struct wal_checkpoint *checkpoint)
{
    return (struct wal_reader){dir_fd, checkpoint->run, checkpoint->epoch, checkpoint->position, .fd = -1};
}

void
wal_reader_end(struct wal_reader *self)
{
    descriptor_close(&self->fd);
    free(self->window);
    free(self->joined);
    self->window = self->joined = NULL;
}

static int
open_file(struct wal_reader *self, uint64_t start)
{
    descriptor_close(&self->fd);
    self->file = (struct log_file){.position = start};
    self->window_bytes = 0;

    int fd = log_file_open(self->dir_fd, self->run, &self->file, O_RDONLY);

    if (fd < 0)
        return fd;
    self->fd = fd;
    posix_fadvise(fd, 0, 0, self->written_to ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL);
    return 0;
}

static bool
is_in_file(const struct wal_reader *self, uint64_t position)
{
    return self->fd >= 0 && position - self->file.position < self->file.bytes;
}

static int
turn_to(struct wal_reader *self, uint64_t position)
{
    if (is_in_file(self, position))
        return 0;

    struct log_files list;
    int status = log_files_list(self->dir_fd, &list);
    size_t count = list.count;

    while (count > 0 && list.files[count - 1].position > position)
        count--;
    if (status == 0 && count > 0)
        status = open_file(self, list.files[count - 1].position);
    if (status == 0 && !is_in_file(self, position))
        status = fail(ENOENT, "the file in " WAL_DIRECTORY " that holds position %016" PRIx64 " is missing",
                      position);
    free(list.files);
    return status;
}

/*
 * The bytes are in the open file. They are read afresh unless the window has them all, and then with the
 * block after them: that has the next piece's length, so that little is read twice.
 */
static int
look_at(struct wal_reader *self, uint64_t position, size_t length, const struct wal_piece **piece)
{
    char name[LOG_FILE_NAME_BYTES];

    if (!self->window && !(self->window = malloc(WINDOW_BYTES)))
        return fail_os(ENOMEM, "cannot read the log");
    if (position < self->window_position || position + length > self->window_position + self->window_bytes) {
        uint64_t end = self->written_to ? max_u64(self->written_to, position + length) : UINT64_MAX;
        size_t wanted = max_u64(LEAST_READ_BYTES, round_up(length, WAL_BLOCK_BYTES) + WAL_BLOCK_BYTES);
        size_t bytes = min_u64(wanted, min_u64(end, log_file_end(&self->file)) - position);
        ssize_t got =
            disk_read(self->fd, self->window, bytes, WAL_BLOCK_BYTES + position - self->file.position,
                      log_file_name(name, self->file.position));

        self->window_position = position;
        self->window_bytes = got == (ssize_t) bytes ? bytes : 0;
        if (got != (ssize_t) bytes)
            return got < 0 ? (int) got : fail(EBADMSG, "%s has been cut short", name);
    }
    *piece = (const struct wal_piece *) (self->window + (position - self->window_position));
    return 0;
}

static size_t
piece_bytes(const struct wal_piece *piece)
{
    return sizeof *piece + piece->bytes;
}

/* 1 if a whole piece was written there in this run, and 0 if not. */
static int
read_piece(struct wal_reader *self, uint64_t position, const struct wal_piece **piece)
{
    int status = turn_to(self, position);

    if (status < 0 || (status = look_at(self, position, WAL_BLOCK_BYTES, piece)) < 0)
        return status;

    size_t bytes = piece_bytes(*piece);

    if ((*piece)->position != position ||
        bytes > min_u64(WAL_LARGEST_PIECE, log_file_end(&self->file) - position))
        return 0;
    if ((status = look_at(self, position, bytes, piece)) < 0)
        return status;
    return piece_bytes(*piece) == bytes && (*piece)->position == position &&
           (*piece)->checksum ==
               xxh3((const char *) *piece + sizeof(uint64_t), bytes - sizeof(uint64_t), self->run);
}

static int
join(struct wal_reader *self, size_t *joined_bytes, const struct wal_piece *piece)
{
    if (!self->joined || self->joined_capacity < *joined_bytes + piece->bytes) {
        size_t capacity = *joined_bytes + *joined_bytes / 4 + 2 * WAL_LARGEST_PIECE;
        char *grown = realloc(self->joined, capacity);

        if (!grown)
            return fail_os(ENOMEM, "cannot read the frame of epoch %" PRIu64, self->epoch);
        self->joined = grown;
        self->joined_capacity = capacity;
    }
    memcpy(self->joined + *joined_bytes, piece + 1, piece->bytes);
    *joined_bytes += piece->bytes;
    return 0;
}

int
wal_reader_next(struct wal_reader *self, struct wal_frame *frame)
{
    const struct wal_piece *piece = NULL;
    uint64_t position = self->position;
    size_t joined_bytes = 0;

    do {
        int status = read_piece(self, position, &piece);

        if (status <= 0 || piece->epoch != self->epoch) {
            self->found_part = status >= 0 && (position != self->position ||
                                               (piece->position == position && piece->epoch == self->epoch));
            self->window_bytes = 0;
            return status < 0 ? status : 0;
        }
        if ((joined_bytes > 0 || !piece->is_last) && (status = join(self, &joined_bytes, piece)) < 0)
            return status;
        position += round_up(piece_bytes(piece), WAL_BLOCK_BYTES);
    } while (!piece->is_last);

    const char *payload = joined_bytes > 0 ? self->joined : (const char *) (piece + 1);

    *frame = (struct wal_frame){self->epoch++,
                                self->position,
                                position,
                                piece->time_ns,
                                {payload, payload + (joined_bytes > 0 ? joined_bytes : piece->bytes)}};
    self->position = position;
    return 1;
}

static int
search_file(struct wal_reader *self, const struct log_file *file)
{
    const struct wal_piece *piece = NULL;
    int status = open_file(self, file->position);

    for (uint64_t position = max_u64(self->position, file->position);
         status >= 0 && position < log_file_end(file); position += WAL_BLOCK_BYTES)
        if ((status = read_piece(self, position, &piece)) > 0 && piece->epoch > self->epoch)
            return fail(EBADMSG,
                        "the log is damaged at position %016" PRIx64 ", in the frame of epoch %" PRIu64
                        ", and later frames show that it had been synced",
                        self->position, self->epoch);
    return status < 0 ? status : 0;
}

/* A frame is begun only once the one before is synced. Of the last, any pieces may have reached the disk. */
int
wal_reader_check_end(struct wal_reader *self)
{
    struct log_files list;
    int status = log_files_list(self->dir_fd, &list);

    for (size_t i = 0; status == 0 && i < list.count; i++)
        if (log_file_end(&list.files[i]) > self->position)
            status = search_file(self, &list.files[i]);
    free(list.files);
    return status;
}
