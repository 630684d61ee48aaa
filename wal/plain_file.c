/* plain_file.c - a logged file's bytes on disk, with no pool. */
#include "wal/plain_file.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    LOCK_PATIENCE_MS = 10000,
    LOCK_PAUSE_MS = 5
};

/* A segment that has to be made gets the first one's permissions. */
static int
open_segment(int dir_fd, const struct wal_file *file, uint64_t segment, int flags, bool create)
{
    char name[PATH_BYTES];
    struct stat first;
    int fd = path_open(dir_fd, path_of_segment(name, file->path, segment), flags | O_NONBLOCK);

    if (fd != -ENOENT || !create || segment == 0 || fstatat(dir_fd, file->path, &first, 0) != 0)
        return fd;

    int status = path_create(dir_fd, name, ~first.st_mode);

    return status < 0 ? status : path_open(dir_fd, name, flags);
}

void
plain_segment_close(struct plain_segment *self)
{
    descriptor_close(&self->fd);
    *self = NO_PLAIN_SEGMENT;
}

/* Through the descriptor that was written: a later one might not hear of a failed write-back. */
int
plain_segment_sync(struct plain_segment *self)
{
    int status = self->is_unsynced ? disk_sync(self->fd, self->file->path) : 0;

    self->is_unsynced = false;
    return status;
}

/* Makes *offset one within the segment. */
static int
turn_to(struct plain_segment *self, int dir_fd, const struct wal_file *file, uint64_t *offset, bool writes)
{
    uint64_t segment = plain_file_segment_of(file, *offset);

    *offset -= segment * file->segment_bytes;
    if (self->file == file && self->segment == segment)
        return 0;

    int status = plain_segment_sync(self);

    plain_segment_close(self);
    if (status == 0)
        status = open_segment(dir_fd, file, segment, writes ? O_WRONLY : O_RDONLY, writes);
    if (status < 0 && (status != -ENOENT || writes || segment == 0))
        return status;
    *self = (struct plain_segment){file, segment, status < 0 ? -1 : status, false};
    return 0;
}

ssize_t
plain_segment_read(struct plain_segment *self, int dir_fd, const struct wal_file *file, void *to,
                   size_t length, uint64_t offset)
{
    int status = length > 0 ? turn_to(self, dir_fd, file, &offset, false) : 0;

    return status < 0 || length == 0 || self->fd < 0 ? status
                                                     : disk_read(self->fd, to, length, offset, file->path);
}

int
plain_segment_write(struct plain_segment *self, int dir_fd, const struct wal_file *file, const void *from,
                    size_t length, uint64_t offset)
{
    int status = turn_to(self, dir_fd, file, &offset, true);

    self->is_unsynced = status == 0;
    return status < 0 ? status : disk_write(self->fd, from, length, offset, file->path);
}

bool
plain_segment_is_hole(const struct plain_segment *self, uint64_t start, uint64_t end)
{
    if (self->fd < 0 || self->file->segment_bytes)
        return false;

    off_t data = lseek(self->fd, (off_t) start, SEEK_DATA);

    return data < 0 ? errno == ENXIO : (uint64_t) data >= end;
}

int
plain_file_open_if_same(int dir_fd, const struct wal_file *file)
{
    struct file_identity identity;
    int fd = open_segment(dir_fd, file, 0, O_RDONLY, false);
    int status = fd < 0 ? fd : path_identify(fd, file->path, &identity);

    if (status == 0 && wal_identity_equal(wal_identity_of(&identity), file->identity))
        return fd;
    descriptor_close(&fd);
    return status == 0 || status == -ENOTDIR ? fail(ENOENT, "%s is not the file that it was", file->path)
                                             : status;
}

int
plain_file_measure_open(int dir_fd, const struct wal_file *file, int fd, struct plain_facts *facts)
{
    char name[PATH_BYTES];
    struct stat status;

    *facts = (struct plain_facts){0};
    if (fstat(fd, &status) != 0)
        return fail_errno("cannot examine %s", file->path);
    for (uint64_t segment = 1;; segment++) {
        facts->bytes += (uint64_t) status.st_size;
        facts->changed_ns = max_u64(facts->changed_ns, path_ctime_ns(&status));
        if (!file->segment_bytes)
            return 0;
        if (fstatat(dir_fd, path_of_segment(name, file->path, segment), &status, 0) != 0)
            return errno == ENOENT ? 0 : fail_errno("cannot examine %s", name);
    }
}

int
plain_file_measure(int dir_fd, const struct wal_file *file, struct plain_facts *facts)
{
    int fd = plain_file_open_if_same(dir_fd, file);
    int status = fd < 0 ? fd : plain_file_measure_open(dir_fd, file, fd, facts);

    descriptor_close(&fd);
    return status;
}

/* A pool's writes hold a shared lock for as long as the kernel has them: see storage/write_lock.h. */
static int
await_writers(int fd, const char *path)
{
    for (uint64_t deadline = clock_after_ms(LOCK_PATIENCE_MS); flock(fd, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK)
            return fail_errno("cannot lock %s", path);
        if (clock_now() > deadline)
            return fail(EBUSY, "%s is locked by another pool or program", path);
        clock_sleep(LOCK_PAUSE_MS * NS_PER_MS);
    }
    return 0;
}

int
plain_file_examine(int dir_fd, const struct wal_file *file, struct wal_identity *identity, uint64_t *bytes)
{
    int status = 0;

    *bytes = 0;
    for (uint64_t segment = 0; status == 0 && (segment == 0 || file->segment_bytes); segment++) {
        struct file_facts facts = {0};
        int fd = open_segment(dir_fd, file, segment, O_RDWR, false);

        if (fd < 0)
            return fd == -ENOENT && segment > 0 ? 0 : fd;
        if ((status = await_writers(fd, file->path)) == 0)
            status = path_describe(fd, file->path, &facts);
        close(fd);
        if (segment == 0)
            *identity = wal_identity_of(&facts.identity);
        if (*bytes == segment * file->segment_bytes)
            *bytes += facts.bytes;
    }
    return status;
}

static int
resize_segment(int fd, const char *path, uint64_t bytes, bool exactly)
{
    uint64_t length = (uint64_t) lseek(fd, 0, SEEK_END);

    if ((length > bytes || (exactly && length < bytes)) && ftruncate(fd, (off_t) bytes) != 0)
        return fail_errno("cannot set the size of %s", path);
    return exactly ? disk_sync(fd, path) : 0;
}

static int
resize(int dir_fd, const struct wal_file *file, uint64_t bytes, uint64_t longest, bool exactly)
{
    int status = 0;

    for (uint64_t segment = 0; status == 0 && (segment == 0 || file->segment_bytes); segment++) {
        uint64_t start = segment * file->segment_bytes;
        uint64_t part = min_u64(bytes - min_u64(bytes, start), plain_file_left_in_segment(file, start));
        int fd = open_segment(dir_fd, file, segment, O_WRONLY, exactly && start < max_u64(bytes, longest));

        if (fd == -ENOENT && segment > 0 && start >= max_u64(bytes, longest))
            break;
        if (fd == -ENOENT && segment > 0 && !exactly)
            continue;
        status = fd < 0 ? fd : resize_segment(fd, file->path, part, exactly);
        descriptor_close(&fd);
    }
    return status;
}

int
plain_file_cut(int dir_fd, const struct wal_file *file, uint64_t bytes, uint64_t longest)
{
    return resize(dir_fd, file, bytes, longest, false);
}

int
plain_file_settle(int dir_fd, const struct wal_file *file, uint64_t bytes, uint64_t longest)
{
    int status = resize(dir_fd, file, bytes, longest, true);

    return status < 0 || !file->segment_bytes ? status : disk_sync_parent(dir_fd, file->path);
}
