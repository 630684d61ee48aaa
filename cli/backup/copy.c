/* copy.c - one file's bytes and permissions. */
#include "cli/backup/backup.h"

#include "base/descriptor.h"
#include "wal/disk.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 1 << 20,
    UNWRITTEN_BYTES = 8 << 20
};

/* Where the next data begins, or `end`. */
static uint64_t
skip_hole(int fd, uint64_t offset, uint64_t end)
{
    off_t data = lseek(fd, (off_t) offset, SEEK_DATA);

    return data >= 0 ? min_u64((uint64_t) data, end) : errno == ENXIO ? end : offset;
}

/* The log is not read while we wait for the last sync, so that must find little left to write. */
static int
write_behind(int fd, const char *name)
{
    if (sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0 ||
        errno == ENOSYS || errno == EPERM)
        return 0;
    return fail_errno("cannot write the copy of %s", name);
}

/* The file may be cut meanwhile. The copy then has zeros for what we came too late to read. */
static int
copy_bytes(struct backup *self, int from, int to, const char *name, uint64_t bytes)
{
    char copy[PATH_MAX];
    uint64_t counted = self->bytes_copied;
    uint64_t unwritten = 0;
    int status = 0;

    (void) snprintf(copy, sizeof copy, "the copy of %s", name);
    for (uint64_t at = 0; status == 0 && (at = skip_hole(from, at, bytes)) < bytes; at += CHUNK_BYTES) {
        ssize_t got = disk_read(from, self->buffer, min_u64(CHUNK_BYTES, bytes - at), at, name);

        if (got < 0)
            return (int) got;
        status = disk_write(to, self->buffer, (size_t) got, at, copy);
        if (status == 0 && (unwritten += (size_t) got) >= UNWRITTEN_BYTES) {
            status = write_behind(to, name);
            unwritten = 0;
        }
        progress_show(&self->progress, "copied", counted + at + (size_t) got, self->bytes_expected);
        if (status == 0)
            status = logged_keep_up(self);
    }
    self->bytes_copied += bytes;
    if (status == 0 && ftruncate(to, (off_t) bytes) != 0)
        status = fail_errno("cannot set the size of %s", copy);
    return status < 0 ? status : disk_sync(to, copy);
}

int
copy_file(struct backup *self, int from, const char *name, uint64_t bytes, int dir_fd, const char *path)
{
    if (!self->buffer && !(self->buffer = malloc(CHUNK_BYTES)))
        return fail_os(ENOMEM, "cannot copy %s", name);

    int to = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int status =
        to < 0 ? fail_errno("cannot make the copy of %s", name) : copy_bytes(self, from, to, name, bytes);

    descriptor_close(&to);
    return status;
}

/*
 * Only root can give a file away, and some file systems keep no modes. A copy that stays ours must not get
 * the rights that its mode gave to another owner's programs, or to another group.
 */
int
copy_attributes(const struct backup *self, const char *path, const struct stat *like)
{
    int fd = openat(self->dest_fd, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    mode_t mode = like->st_mode & ALLPERMS;
    int status = 0;

    if (fd < 0)
        return fail_errno("cannot open %s/%s", self->dest, path);
    if (fchown(fd, like->st_uid, like->st_gid) != 0)
        mode &= fchown(fd, (uid_t) -1, like->st_gid) == 0 ? ~(mode_t) S_ISUID
                                                          : ~(mode_t) (S_ISUID | S_ISGID | S_IRWXG);
    if (fchmod(fd, mode) != 0 && errno != EPERM && errno != EOPNOTSUPP)
        status = fail_errno("cannot set the mode of %s/%s", self->dest, path);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, like->st_mtim});
    if (status == 0 && fsync(fd) != 0 && !(errno == EINVAL && S_ISDIR(like->st_mode)))
        status = fail_errno("cannot sync %s/%s", self->dest, path);
    close(fd);
    return status;
}
