/* checkpoint_file.c - reading and replacing pinpool.checkpoint. */
#include "wal/checkpoint_file.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "storage/storage.h"
#include "wal/disk.h"
#include "wal/log_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

static const struct wal_checkpoint never_logged = {WAL_CHECKPOINT_MAGIC, WAL_VERSION, .epoch = 1};

static int
fail_damaged(void)
{
    return fail(EBADMSG, WAL_CHECKPOINT_NAME " is damaged");
}

static int
parse(struct checkpoint_file *file, size_t bytes)
{
    size_t covered = bytes - sizeof(uint64_t);
    struct wal_checkpoint head;
    uint64_t checksum;

    memcpy(&head, file->memory, sizeof head);
    memcpy(&checksum, file->memory + covered, sizeof checksum);
    if (memcmp(head.magic, WAL_CHECKPOINT_MAGIC, WAL_MAGIC_BYTES) != 0 ||
        checksum != XXH3_64bits(file->memory, covered))
        return fail_damaged();
    if (head.version != WAL_VERSION)
        return fail(EPROTO,
                    WAL_CHECKPOINT_NAME " has version %u of its format, and this pinpool reads version %d",
                    head.version, WAL_VERSION);
    if (head.gap_count > WAL_MOST_GAPS || head.epoch == 0 || head.position % WAL_BLOCK_BYTES)
        return fail_damaged();
    file->head = head;
    file->bindings = (struct wal_records){file->memory + sizeof head, file->memory + covered};
    return 0;
}

static int
read_whole(int fd, struct checkpoint_file *file)
{
    size_t least = sizeof file->head + sizeof(uint64_t);
    uint64_t bytes = (uint64_t) lseek(fd, 0, SEEK_END);

    if (bytes < least || bytes > least + MOST_FILES * wal_record_bytes(sizeof(struct wal_file)))
        return fail_damaged();
    if (!(file->memory = calloc(1, bytes)))
        return fail_os(ENOMEM, "cannot read " WAL_CHECKPOINT_NAME);

    ssize_t got = disk_read(fd, file->memory, bytes, 0, WAL_CHECKPOINT_NAME);

    return got < 0 ? (int) got : parse(file, bytes);
}

static bool
has_log_files(int dir_fd)
{
    struct log_files list;

    log_files_list(dir_fd, &list);
    free(list.files);
    return list.count > 0;
}

/* It is made before the first log file, so log files that were there before we looked for it have lost it. */
int
checkpoint_file_read(int dir_fd, struct checkpoint_file *file)
{
    bool must_exist = has_log_files(dir_fd);
    int fd = openat(dir_fd, WAL_CHECKPOINT_NAME, O_RDONLY | O_CLOEXEC);

    *file = (struct checkpoint_file){.head = never_logged};
    if (fd < 0 && errno == ENOENT && must_exist)
        return fail(EBADMSG,
                    WAL_CHECKPOINT_NAME " is missing, though " WAL_DIRECTORY
                                        " holds a log (if that is another directory's, move it away)");

    int status = fd < 0 ? fail_errno("cannot open " WAL_CHECKPOINT_NAME) : read_whole(fd, file);

    descriptor_close(&fd);
    return status;
}

int
checkpoint_file_write(int dir_fd, const struct wal_checkpoint *head, struct wal_records bindings)
{
    size_t covered = sizeof *head + (size_t) (bindings.end - bindings.at);
    char *contents = malloc(covered + sizeof(uint64_t));

    if (!contents)
        return fail_os(ENOMEM, "cannot write " WAL_CHECKPOINT_NAME);
    memcpy(contents, head, sizeof *head);
    if (bindings.at)
        memcpy(contents + sizeof *head, bindings.at, covered - sizeof *head);

    uint64_t checksum = XXH3_64bits(contents, covered);

    memcpy(contents + covered, &checksum, sizeof checksum);

    int status = disk_replace(dir_fd, WAL_CHECKPOINT_NAME, contents, covered + sizeof checksum);

    free(contents);
    return status;
}

/* The epoch after the gap has no frame. It is the mark until the next commit: above all that were lost. */
void
checkpoint_note_gap(struct wal_checkpoint *head, uint64_t first, uint64_t last)
{
    if (head->gap_count == WAL_MOST_GAPS) {
        head->gaps[1].first = head->gaps[0].first;
        memmove(head->gaps, head->gaps + 1, --head->gap_count * sizeof *head->gaps);
    }
    head->gaps[head->gap_count++] = (struct wal_gap){first, last};
    head->epoch = last + 2;
    head->position = 0;
    head->needs_replay = false;
}
