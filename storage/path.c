/* path.c - names beneath the pool's directory. The kernel does the confining, with RESOLVE_BENEATH. */
#include "storage/path.h"

#include "base/clock.h"
#include "base/error.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>

int
path_check(const char *path)
{
    if (!path || !*path)
        return fail(EINVAL, "the path is empty");
    if (strnlen(path, PATH_BYTES) > LONGEST_PATH)
        return fail(ENAMETOOLONG, "%.60s...: a path may have at most %d bytes", path, LONGEST_PATH);
    if (*path == '/')
        return fail(EXDEV, "%s: a path must be relative to the pool's directory, and cannot leave it", path);
    return 0;
}

int
path_open(int dir_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned) (flags | O_CLOEXEC),
        .mode = flags & O_CREAT ? 0666 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
    };
    int fd;

    /* EAGAIN: a rename somewhere kept the kernel from vouching for a "..". */
    do
        fd = (int) syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    while (fd < 0 && (errno == EAGAIN || errno == EINTR));
    if (fd < 0 && errno == EXDEV)
        return fail(EXDEV, "%s: the path leaves the pool's directory, by \"..\" or a symbolic link", path);
    return fd < 0 ? fail_errno("cannot open %s", path) : fd;
}

static uint64_t
timestamp_ns(struct statx_timestamp time)
{
    return (uint64_t) time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Two files born in one clock tick share a birth time. The inode's generation is in its file handle. */
static uint64_t
incarnation_of(int fd, const struct statx *status)
{
    union {
        struct file_handle handle;
        char space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } name = {.handle.handle_bytes = MAX_HANDLE_SZ};
    uint64_t birth = status->stx_mask & STATX_BTIME ? timestamp_ns(status->stx_btime) : 0;
    int mount;

    if (name_to_handle_at(fd, "", &name.handle, &mount, AT_EMPTY_PATH) != 0)
        return birth;
    return XXH3_64bits(name.handle.f_handle, name.handle.handle_bytes);
}

static int
describe(int fd, const char *path, struct file_facts *facts)
{
    struct statx status;

    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return fail_errno("cannot examine %s", path);
    if (S_ISDIR(status.stx_mode))
        return fail(EISDIR, "%s is a directory, not a regular file", path);
    if (!S_ISREG(status.stx_mode))
        return fail(EINVAL, "%s is a %s, not a regular file", path,
                    S_ISFIFO(status.stx_mode)   ? "FIFO"
                    : S_ISSOCK(status.stx_mode) ? "socket"
                                                : "device");
    *facts = (struct file_facts){
        .identity = {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                     incarnation_of(fd, &status)},
        .bytes = status.stx_size,
        .changed_ns = timestamp_ns(status.stx_ctime),
        .links = status.stx_nlink,
    };
    return 0;
}

int
path_probe(int dir_fd, const char *path, struct file_facts *facts)
{
    int fd = path_open(dir_fd, path, O_PATH);

    *facts = (struct file_facts){0};
    if (fd < 0)
        return fd;

    int status = describe(fd, path, facts);

    if (status == 0)
        return fd;
    close(fd);
    return status;
}

int
path_facts(int dir_fd, const char *path, struct file_facts *facts)
{
    int fd = path_probe(dir_fd, path, facts);

    if (fd < 0)
        return fd;
    close(fd);
    return 0;
}

int
path_open_parent(int dir_fd, const char *path, const char **leaf)
{
    const char *slash = strrchr(path, '/');
    char parent[PATH_BYTES] = ".";

    if (slash)
        (void) snprintf(parent, sizeof parent, "%.*s", (int) (slash - path), path);
    *leaf = slash ? slash + 1 : path;
    return path_open(dir_fd, parent, O_RDONLY | O_DIRECTORY);
}

bool
path_is_on_overlay(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool
stat_parent(int dir_fd, const char *path, const char **leaf, struct stat *status)
{
    int fd = path_open_parent(dir_fd, path, leaf);
    bool found = fd >= 0 && fstat(fd, status) == 0;

    if (fd >= 0)
        close(fd);
    return found;
}

bool
path_is_same_name(int dir_fd, const char *path, const char *other)
{
    const char *leaves[2];
    struct stat parents[2];

    return strcmp(path, other) == 0 ||
           (stat_parent(dir_fd, path, &leaves[0], &parents[0]) &&
            stat_parent(dir_fd, other, &leaves[1], &parents[1]) && parents[0].st_dev == parents[1].st_dev &&
            parents[0].st_ino == parents[1].st_ino && strcmp(leaves[0], leaves[1]) == 0);
}

bool
path_is_beside(const char *path, const char *other)
{
    while (*path && *path == *other)
        path++, other++;
    return !strchr(path, '/') && !strchr(other, '/');
}

const char *
path_of_segment(char to[PATH_BYTES], const char *path, uint64_t segment)
{
    int length = snprintf(to, PATH_BYTES, "%.*s", LONGEST_PATH, path);

    if (segment > 0)
        (void) snprintf(to + length, (size_t) (PATH_BYTES - length), ".%" PRIu64, segment);
    return to;
}

uint64_t
path_segment_number(const char *name, const char *path)
{
    size_t length = strlen(path);
    char *end;

    if (strncmp(name, path, length) != 0 || name[length] != '.' || name[length + 1] < '1' ||
        name[length + 1] > '9')
        return 0;

    uint64_t segment = strtoull(name + length + 1, &end, 10);

    return *end ? 0 : segment;
}
