/* disk.c - whole reads, whole writes and syncs. */
#include "wal/disk.h"

#include "base/error.h"
#include "storage/witness.h"

#include <fcntl.h>
#include <unistd.h>

ssize_t
disk_read(int fd, void *to, size_t length, uint64_t offset, const char *name)
{
    size_t done = 0;

    while (done < length) {
        ssize_t got = pread(fd, (char *) to + done, length - done, (off_t) (offset + done));

        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return fail_errno("cannot read %s", name);
        done += got > 0 ? (size_t) got : 0;
    }
    return (ssize_t) done;
}

int
disk_write(int fd, const void *from, size_t length, uint64_t offset, const char *name)
{
    for (size_t done = 0; done < length;) {
        ssize_t put = pwrite(fd, (const char *) from + done, length - done, (off_t) (offset + done));

        if (put == 0 || (put < 0 && errno != EINTR))
            return fail_os(put == 0 ? EIO : errno, "cannot write to %s", name);
        done += put > 0 ? (size_t) put : 0;
    }
    return 0;
}

static int
sync_as(int fd, bool directory, const char *name)
{
    int error = witness_sync_descriptor(fd, directory);

    return error ? fail_os(error, "cannot sync %s", name) : 0;
}

int
disk_sync(int fd, const char *name)
{
    return sync_as(fd, false, name);
}

int
disk_open_directory(int dir_fd, const char *path)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? fail_errno("cannot open %s", path) : fd;
}

static int
sync_and_close(int fd, const char *name)
{
    int status = fd < 0 ? fd : sync_as(fd, true, name);

    if (fd >= 0)
        close(fd);
    return status;
}

int
disk_sync_directory(int dir_fd, const char *path)
{
    return sync_and_close(disk_open_directory(dir_fd, path), path[0] == '.' ? "the pool's directory" : path);
}

int
disk_sync_parent(int dir_fd, const char *path)
{
    const char *leaf;

    return sync_and_close(path_open_parent(dir_fd, path, &leaf), path);
}

int
disk_list(int dir_fd, const char *path, int (*visit)(void *arg, int fd, const char *name), void *arg)
{
    int fd = disk_open_directory(dir_fd, path);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    int status = fd < 0 ? fd : listing ? 0 : fail_errno("cannot list %s", path);

    while (status == 0 && listing) {
        errno = 0;

        const struct dirent *found = readdir(listing);

        if (!found) {
            status = errno ? fail_errno("cannot list %s", path) : 0;
            break;
        }
        status = found->d_name[0] == '.' ? 0 : visit(arg, fd, found->d_name);
    }
    if (listing)
        closedir(listing);
    else if (fd >= 0)
        close(fd);
    return status;
}

int
disk_identify(int dir_fd, const char *path, struct wal_identity *identity)
{
    struct file_identity found = {0};
    int fd = disk_open_directory(dir_fd, path);
    int status = fd < 0 ? fd : path_identify(fd, path, &found);

    descriptor_close(&fd);
    *identity = wal_identity_of(&found);
    return status;
}
