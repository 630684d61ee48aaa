/* path.c - names beneath the pool's directory. beneath.c does the confining. */
#include "storage/path.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/group.h"
#include "storage/beneath.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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
path_fail_open(int error, const char *path)
{
    if (error == EXDEV)
        return fail(EXDEV, "%s: the path leaves the pool's directory, by \"..\" or a symbolic link", path);
    return fail_os(error, "cannot open %s", path);
}

int
path_open(int dir_fd, const char *path, int flags)
{
    int fd = beneath_open(dir_fd, path, flags | O_CLOEXEC);

    return fd < 0 ? path_fail_open(-error_from_errno(), path) : fd;
}

/* The mask goes through the kernel, and not into the mode, so that a default ACL overrides it as usual. */
int
path_create(int dir_fd, const char *path, mode_t mask)
{
    mode_t own = umask(mask & ACCESSPERMS);
    int fd = path_open(dir_fd, path, O_WRONLY | O_CREAT | O_NONBLOCK);

    umask(own);
    if (fd < 0)
        return fd;
    group_share(fd);
    close(fd);
    return 0;
}

uint64_t
identity_hash(const struct file_identity *identity)
{
    return XXH3_64bits(identity, sizeof *identity);
}

uint64_t
path_ctime_ns(const struct stat *status)
{
    return (uint64_t) status->st_ctim.tv_sec * NS_PER_S + (uint64_t) status->st_ctim.tv_nsec;
}

/* The inode's generation is in its file handle. A birth time is second best: two files can share a clock
 * tick. */
static uint64_t
incarnation_at(int fd, const char *leaf)
{
    union {
        struct file_handle handle;
        char space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } name = {.handle.handle_bytes = MAX_HANDLE_SZ};
    struct statx status;
    int mount;

    if (name_to_handle_at(fd, leaf, &name.handle, &mount, AT_EMPTY_PATH) == 0)
        return XXH3_64bits(name.handle.f_handle, name.handle.handle_bytes);
    if (statx(fd, leaf, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
        (status.stx_mask & STATX_BTIME))
        return (uint64_t) status.stx_btime.tv_sec * NS_PER_S + status.stx_btime.tv_nsec;
    return 0;
}

static struct file_facts
facts_of(const struct stat *status, uint64_t incarnation)
{
    return (struct file_facts){
        .identity = {status->st_dev, status->st_ino, incarnation},
        .bytes = (uint64_t) status->st_size,
        .changed_ns = path_ctime_ns(status),
        .links = (uint32_t) status->st_nlink,
    };
}

int
path_describe(int fd, const char *path, struct file_facts *facts)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno("cannot examine %s", path);
    if (S_ISDIR(status.st_mode))
        return fail(EISDIR, "%s is a directory, not a regular file", path);
    if (!S_ISREG(status.st_mode))
        return fail(EINVAL, "%s is a %s, not a regular file", path,
                    S_ISFIFO(status.st_mode)   ? "FIFO"
                    : S_ISSOCK(status.st_mode) ? "socket"
                                               : "device");
    *facts = facts_of(&status, incarnation_at(fd, ""));
    return 0;
}

int
path_probe(int dir_fd, const char *path, struct file_facts *facts)
{
    int fd = path_open(dir_fd, path, O_PATH);

    *facts = (struct file_facts){0};
    if (fd < 0)
        return fd;

    int status = path_describe(fd, path, facts);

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

static const char *
split(const char *path, char parent[PATH_BYTES])
{
    const char *slash = strrchr(path, '/');

    (void) snprintf(parent, PATH_BYTES, "%.*s", slash ? (int) (slash - path) : 1, slash ? path : ".");
    return slash ? slash + 1 : path;
}

int
path_open_parent(int dir_fd, const char *path, const char **leaf)
{
    char parent[PATH_BYTES];

    *leaf = split(path, parent);
    return path_open(dir_fd, parent, O_RDONLY | O_DIRECTORY);
}

/* The incarnation comes second. If it is that of a known file, that file had its inode all along. */
bool
path_glance(int dir_fd, const char *path, struct file_facts *facts)
{
    char parent[PATH_BYTES];
    const char *leaf = strchr(path, '/') ? split(path, parent) : path;
    int fd = leaf == path ? dir_fd : beneath_open(dir_fd, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    bool found = fd >= 0 && fstatat(fd, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode);

    if (found)
        *facts = facts_of(&status, incarnation_at(fd, leaf));
    if (leaf != path)
        descriptor_close(&fd);
    return found;
}

bool
path_is_link(int dir_fd, const char *path)
{
    struct stat status;

    return fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
}

bool
path_is_on_overlay(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

int
path_hash_parent(int dir_fd, const char *path, const char **leaf, uint64_t *hash)
{
    char parent[PATH_BYTES];
    struct stat status;

    *leaf = split(path, parent);

    int fd = *leaf == path ? dir_fd : path_open(dir_fd, parent, O_PATH | O_DIRECTORY);

    if (fd < 0)
        return fd;

    int result = fstat(fd, &status) == 0 ? 0 : fail_errno("cannot examine %s", parent);

    if (fd != dir_fd)
        close(fd);
    *hash = result == 0 ? identity_hash(&(struct file_identity){status.st_dev, status.st_ino, 0}) : 0;
    return result;
}

bool
path_is_same_name(int dir_fd, const char *path, const char *other)
{
    const char *leaves[2];
    uint64_t parents[2];

    return strcmp(path, other) == 0 || (path_hash_parent(dir_fd, path, &leaves[0], &parents[0]) == 0 &&
                                        path_hash_parent(dir_fd, other, &leaves[1], &parents[1]) == 0 &&
                                        parents[0] == parents[1] && strcmp(leaves[0], leaves[1]) == 0);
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

size_t
path_stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && dot[1] >= '1' && dot[1] <= '9' && !dot[1 + strspn(dot + 1, "0123456789")]
               ? (size_t) (dot - name)
               : 0;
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

int
path_identify(int fd, const char *path, struct file_identity *identity)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno("cannot examine %s", path);
    *identity = (struct file_identity){status.st_dev, status.st_ino, incarnation_at(fd, "")};
    return 0;
}

int
path_resolve(int dir_fd, const char *path, bool follow, char to[PATH_BYTES])
{
    const char *slash = strrchr(path, '/');
    const char *leaf = slash ? slash + 1 : path;
    char parent[PATH_BYTES];

    (void) snprintf(parent, sizeof parent, "%.*s.", (int) (leaf - path), path);
    if (beneath_resolve(dir_fd, follow ? path : parent, follow ? NULL : leaf, to, LONGEST_PATH + 1) < 0)
        return path_fail_open(errno, path);
    return 0;
}

int
path_resolve_new(int dir_fd, const char *path, char to[PATH_BYTES])
{
    return beneath_resolve_new(dir_fd, path, to, LONGEST_PATH + 1) < 0 ? path_fail_open(errno, path) : 0;
}

int
path_rename(int dir_fd, const char *from, const char *to, bool again)
{
    const char *from_leaf;
    const char *to_leaf;
    int from_parent = path_open_parent(dir_fd, from, &from_leaf);

    if (from_parent < 0)
        return from_parent;

    int to_parent = path_open_parent(dir_fd, to, &to_leaf);
    int status = to_parent < 0 ? to_parent : 0;

    if (status == 0 && renameat(from_parent, from_leaf, to_parent, to_leaf) != 0 &&
        !(again && errno == ENOENT))
        status = fail_errno("cannot rename %s to %s", from, to);
    if (to_parent >= 0)
        close(to_parent);
    close(from_parent);
    return status;
}
