/* log_files.c - the files in pinpool.wal. */
#include "wal/log_files.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/group.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define UNFINISHED WAL_DIRECTORY "/next"

enum {
    ZEROS_BYTES = 256 << 10
};

const char *
log_file_name(char name[LOG_FILE_NAME_BYTES], uint64_t position)
{
    (void) snprintf(name, LOG_FILE_NAME_BYTES, WAL_DIRECTORY "/%016" PRIx64 ".wal", position);
    return name;
}

static int
note_file(void *arg, int fd, const char *leaf)
{
    struct log_files *list = arg;
    uint64_t position = strtoull(leaf, NULL, 16);
    char name[LOG_FILE_NAME_BYTES];
    struct stat status;

    if (strcmp(log_file_name(name, position) + sizeof WAL_DIRECTORY, leaf) != 0)
        return 0;
    if (fstatat(fd, leaf, &status, 0) != 0)
        return errno == ENOENT ? 0 : fail_errno("cannot examine %s", name);
    if (list->count == list->capacity) {
        struct log_file *grown = reallocarray(list->files, 2 * list->capacity + 16, sizeof *grown);

        if (!grown)
            return fail_os(ENOMEM, "cannot list " WAL_DIRECTORY);
        list->files = grown;
        list->capacity = 2 * list->capacity + 16;
    }
    list->files[list->count++] =
        (struct log_file){position, max_u64((uint64_t) status.st_size, WAL_BLOCK_BYTES) - WAL_BLOCK_BYTES};
    return 0;
}

static int
compare_positions(const void *a, const void *b)
{
    uint64_t left = ((const struct log_file *) a)->position;
    uint64_t right = ((const struct log_file *) b)->position;

    return (left > right) - (left < right);
}

int
log_files_list(int dir_fd, struct log_files *list)
{
    *list = (struct log_files){0};

    int status = disk_list(dir_fd, WAL_DIRECTORY, note_file, list);

    if (list->count > 1)
        qsort(list->files, list->count, sizeof *list->files, compare_positions);
    return status;
}

static uint64_t
checksum_of(const struct wal_file_header *header)
{
    return XXH3_64bits(header, offsetof(struct wal_file_header, checksum));
}

static int
read_header(int fd, const char *name, uint64_t run, struct wal_file_header *header)
{
    ssize_t got = disk_read(fd, header, sizeof *header, 0, name);

    if (got < 0)
        return (int) got;
    if (got < (ssize_t) sizeof *header || memcmp(header->magic, WAL_FILE_MAGIC, WAL_MAGIC_BYTES) != 0 ||
        header->checksum != checksum_of(header))
        return fail(EBADMSG, "the header of %s is damaged", name);
    if (header->version != WAL_VERSION)
        return fail(EPROTO, "%s has version %u of the log's format, and this pinpool reads version %d", name,
                    header->version, WAL_VERSION);
    if (header->run != run)
        return fail(EXDEV, "%s is part of another directory's log, or of another run's", name);
    return 0;
}

int
log_file_open(int dir_fd, uint64_t run, struct log_file *file, int flags)
{
    char name[LOG_FILE_NAME_BYTES];
    struct wal_file_header header = {0};
    int fd = openat(dir_fd, log_file_name(name, file->position), flags | O_CLOEXEC);
    int status = fd < 0 ? fail_errno("cannot open %s", name) : read_header(fd, name, run, &header);

    if (status == 0 &&
        (header.position != file->position || header.bytes == 0 || header.bytes % WAL_BLOCK_BYTES))
        status = fail(EBADMSG, "the header of %s does not go with its name", name);
    if (status == 0 && (uint64_t) lseek(fd, 0, SEEK_END) - WAL_BLOCK_BYTES != header.bytes)
        status = fail(EBADMSG, "%s has been cut short or appended to", name);
    if (status < 0) {
        descriptor_close(&fd);
        return status;
    }
    file->bytes = header.bytes;
    return fd;
}

/* Real zeros: the first write to space that is only reserved would still change metadata. */
static int
fill_with_zeros(int fd, uint64_t bytes)
{
    char *zeros = calloc(1, ZEROS_BYTES);
    int status = zeros ? 0 : fail_os(ENOMEM, "cannot make a log file");

    for (uint64_t at = 0; status == 0 && at < bytes; at += ZEROS_BYTES)
        status = disk_write(fd, zeros, min_u64(ZEROS_BYTES, bytes - at), at, "a new file in " WAL_DIRECTORY);
    free(zeros);
    return status;
}

static int
prepare(int dir_fd, uint64_t run, const struct log_file *file, bool is_new)
{
    struct wal_file_header header = {WAL_FILE_MAGIC, WAL_VERSION, .run = run, file->position, file->bytes};
    int fd = openat(dir_fd, UNFINISHED, O_WRONLY | O_CLOEXEC | (is_new ? O_CREAT | O_TRUNC : 0), 0600);
    int status = fd < 0 ? fail_errno("cannot make a file in " WAL_DIRECTORY) : 0;

    group_share(fd);
    header.checksum = checksum_of(&header);
    if (status == 0 && is_new)
        status = fill_with_zeros(fd, WAL_BLOCK_BYTES + file->bytes);
    if (status == 0 && (status = disk_write(fd, &header, sizeof header, 0, UNFINISHED)) == 0 &&
        (status = disk_sync(fd, UNFINISHED)) == 0)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED); /* or each frame would have to drop its own pages */
    descriptor_close(&fd);
    return status;
}

void
log_file_remove_unfinished(int dir_fd)
{
    unlinkat(dir_fd, UNFINISHED, 0);
}

int
log_file_add(int dir_fd, uint64_t run, const struct log_file *file, const struct log_file *spare)
{
    char name[LOG_FILE_NAME_BYTES];

    if (spare && renameat(dir_fd, log_file_name(name, spare->position), dir_fd, UNFINISHED) != 0)
        return fail_errno("cannot reuse %s", name);

    int status = prepare(dir_fd, run, file, !spare);

    if (status == 0 && renameat(dir_fd, UNFINISHED, dir_fd, log_file_name(name, file->position)) != 0)
        status = fail_errno("cannot make %s", name);
    if (status < 0)
        log_file_remove_unfinished(dir_fd);
    return status;
}

/* Damage is not this function's concern: it only keeps us from removing what another pool needs. */
int
log_files_check_own(int dir_fd, uint64_t run)
{
    struct log_files list;
    int status = log_files_list(dir_fd, &list);

    for (size_t i = 0; status == 0 && i < list.count; i++) {
        int fd = log_file_open(dir_fd, run, &list.files[i], O_RDONLY);

        status = fd >= 0 || fd == -EBADMSG ? 0 : fd;
        descriptor_close(&fd);
    }
    free(list.files);
    return status;
}

int
log_files_remove_all(int dir_fd)
{
    char name[LOG_FILE_NAME_BYTES];
    struct log_files list;
    int status = log_files_list(dir_fd, &list);

    for (size_t i = 0; status == 0 && i < list.count; i++)
        if (unlinkat(dir_fd, log_file_name(name, list.files[i].position), 0) != 0)
            status = fail_errno("cannot remove %s", name);
    if (status == 0 && list.count > 0) {
        log_file_remove_unfinished(dir_fd);
        status = disk_sync_directory(dir_fd, WAL_DIRECTORY);
    }
    free(list.files);
    return status;
}
