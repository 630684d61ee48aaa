/* directory.c - the launcher's hold on its directory: the lock, the socket and the log. */
#include "proc/directory.h"

#include "base/clock.h"
#include "base/group.h"
#include "proc/protocol.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OLD_POOL_PATIENCE_S = 120,
    OLD_POOL_PAUSE_MS = 5
};

int
directory_open(struct directory *self)
{
    self->fd = open(self->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return self->fd >= 0 || errno == ENOENT ? 0
                                            : fail_errno("cannot use %s as the pool's directory", self->path);
}

/* A sync of a file goes up only as far as the pool's directory. */
static bool
sync_parent(const char *path)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    int parent = openat(fd, "..", O_RDONLY | O_CLOEXEC);
    bool failed = parent >= 0 && fsync(parent) != 0 && errno != EINVAL;

    descriptor_close(&parent);
    descriptor_close(&fd);
    return !failed;
}

int
directory_make(struct directory *self)
{
    char path[PATH_MAX];

    for (const char *end = self->path; *end;) {
        end = strchrnul(end + 1, '/');
        (void) snprintf(path, sizeof path, "%.*s", (int) (end - self->path), self->path);

        bool is_new = mkdir(path, 0777) == 0;

        if (is_new)
            group_share_directory(AT_FDCWD, path);
        if (is_new ? !sync_parent(path) : errno != EEXIST)
            return fail_errno("cannot make the directory %s", path);
    }

    int status = directory_open(self);

    return status == 0 && self->fd < 0 ? fail_os(ENOENT, "cannot make the directory %s", self->path) : status;
}

/* The workers inherit the lock. So if it is held and nobody answers, they are writing out an orphaned pool.
 */
int
directory_lock(struct directory *self)
{
    uint64_t deadline = clock_now() + OLD_POOL_PATIENCE_S * NS_PER_S;

    self->lock_fd = openat(self->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->lock_fd < 0)
        return fail_errno("cannot open %s", self->path);
    while (flock(self->lock_fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return fail_errno("cannot lock %s", self->path);

        /* Only an answer counts: a socket can outlive its launcher for a moment. */
        struct conversation conversation;
        int status = protocol_order(&conversation, self->path, ORDER_INSPECT);

        protocol_hang_up(&conversation);
        if (status != -ECONNREFUSED)
            return fail(EBUSY, "a pool is already running in %s", self->path);
        if (clock_now() > deadline)
            return fail(EBUSY,
                        "%s is still locked after %d s: by the workers of an earlier pool (see " LOG_NAME
                        "), or by another program",
                        self->path, OLD_POOL_PATIENCE_S);
        clock_sleep(OLD_POOL_PAUSE_MS * NS_PER_MS);
    }
    return 0;
}

/* A record lock, which is apart from the launcher's flock(), and like that goes with its holder. */
int
directory_reserve(const char *path)
{
    int fd = descriptor_lift(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0)
        return fd;

    int status = fail_errno("cannot lock %s", path);

    descriptor_close(&fd);
    return status;
}

bool
directory_is_reserved(const char *path)
{
    int fd = descriptor_lift(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct flock lock = {.l_type = F_WRLCK};
    bool is_reserved = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    descriptor_close(&fd);
    return is_reserved;
}

/* The log shows whose the last pool was. */
bool
directory_is_anothers(const char *path, uid_t *owner)
{
    char name[PATH_MAX];
    struct stat log;

    (void) snprintf(name, sizeof name, "%s/" LOG_NAME, path);
    *owner = lstat(name, &log) == 0 ? log.st_uid : 0;
    return geteuid() == 0 && *owner != 0;
}

/* 0 if there is none. */
static uint64_t
socket_inode(const struct directory *self)
{
    struct stat status;

    return fstatat(self->fd, SOCKET_NAME, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISSOCK(status.st_mode)
               ? status.st_ino
               : 0;
}

/* Release 1.0 made no mark, but left its socket when it was killed. */
bool
directory_was_left_clean(const struct directory *self)
{
    return faccessat(self->fd, IN_USE_NAME, F_OK, 0) != 0 && !socket_inode(self);
}

int
directory_mark_in_use(struct directory *self)
{
    int fd = openat(self->fd, IN_USE_NAME, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    if (fd < 0 && errno != EEXIST)
        return fail_errno("cannot make %s/" IN_USE_NAME, self->path);
    group_share(fd);
    descriptor_close(&fd);
    self->is_marked = true;
    /* So that it outlives a power cut. A disk that cannot sync can still be read, so the pool goes on. */
    (void) fsync(self->lock_fd);
    return 0;
}

/* Without a sync: if a power cut brings the mark back, that errs on the safe side. */
void
directory_mark_clean(const struct directory *self)
{
    unlinkat(self->fd, IN_USE_NAME, 0);
}

/* bind() has applied the umask. Connecting takes the right to write. */
static bool
share_socket(const struct directory *self, gid_t group)
{
    return group == NO_GROUP ||
           (fchownat(self->fd, SOCKET_NAME, (uid_t) -1, group, AT_SYMLINK_NOFOLLOW) == 0 &&
            fchmodat(self->fd, SOCKET_NAME, 0660, 0) == 0);
}

/* We have the lock, so a socket that is there is no running pool's way in. */
static int
listen_on_socket(struct directory *self, gid_t group)
{
    struct sockaddr_un address;
    int status = protocol_address(self->fd, self->path, &address);

    if (status < 0)
        return status;
    if (socket_inode(self))
        unlinkat(self->fd, SOCKET_NAME, 0);

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || fchmod(fd, 0600) != 0 || bind(fd, (struct sockaddr *) &address, sizeof address) != 0 ||
        !share_socket(self, group)) {
        status = fail_errno("cannot make %s/" SOCKET_NAME, self->path);
        descriptor_close(&fd);
        return status;
    }
    descriptor_close(&self->listen_fd);
    self->listen_fd = fd;
    if (listen(fd, SOMAXCONN) != 0)
        return fail_errno("cannot listen on %s/" SOCKET_NAME, self->path);
    self->socket_inode = socket_inode(self);
    self->next_look = clock_after_ms(SOCKET_LOOK_MS);
    self->misses = 0;
    return 0;
}

static int
open_log(const struct directory *self)
{
    int fd = openat(self->fd, LOG_NAME, LOG_OPEN_FLAGS | O_CREAT, 0600);

    if (fd < 0)
        return fail_errno("cannot open %s/" LOG_NAME, self->path);
    group_share(fd);
    return fd;
}

/* Members must be able to enter the directory. But it is not ours to take from another group that uses it. */
static void
let_group_in(const struct directory *self, const struct member *member)
{
    const mode_t open_to_all = S_IROTH | S_IXOTH;
    gid_t group = member->settings.group;
    struct stat status;

    if (group == NO_GROUP || fstat(self->lock_fd, &status) != 0 ||
        (status.st_mode & open_to_all) == open_to_all)
        return;
    if (status.st_gid == group || !(status.st_mode & S_IRWXG))
        group_share(self->lock_fd);
    if (fstat(self->lock_fd, &status) == 0 && (status.st_gid != group || !(status.st_mode & S_IXGRP)))
        member_log(member, "the group's members may be unable to enter %s: run chgrp and chmod g+rx on it",
                   self->path);
}

int
directory_open_socket_and_log(struct directory *self, struct member *member)
{
    int status = listen_on_socket(self, member->settings.group);

    if (status < 0 || (status = open_log(self)) < 0)
        return status;
    member->log_fd = status;
    member->log_dir_fd = self->fd;
    let_group_in(self, member);
    return 0;
}

void
directory_reopen_log(const struct directory *self, const struct member *member)
{
    if (member->log_fd < 0)
        return;

    int fd = open_log(self);

    if (fd >= 0)
        close(fd);
    member_log(member, "%s", fd < 0 ? error_message() : "log reopened");
}

void
directory_remove_socket(struct directory *self)
{
    if (self->listen_fd >= 0)
        unlinkat(self->fd, SOCKET_NAME, 0);
    descriptor_close(&self->listen_fd);
}

bool
directory_is(const struct directory *self, uint64_t device, uint64_t inode)
{
    struct stat status;

    /* NFS can refuse to say, and the pool must still be able to be stopped. */
    return fstat(self->lock_fd, &status) != 0 || (status.st_dev == device && status.st_ino == inode);
}

static bool
has_no_name(const struct directory *self)
{
    struct stat status;

    return fstat(self->lock_fd, &status) == 0 ? status.st_nlink == 0 : errno == ESTALE;
}

/* By the clock, because inotify does not tell of a directory's removal while somebody has it open. */
uint64_t
directory_tend(struct directory *self, const struct member *member)
{
    if (self->listen_fd < 0 || self->is_removed)
        return NO_DEADLINE;
    if (clock_now() < self->next_look)
        return self->next_look;
    self->next_look = clock_after_ms(SOCKET_LOOK_MS);

    uint64_t inode = socket_inode(self);

    self->misses = inode && inode == self->socket_inode ? 0 : self->misses + 1;
    /* Not at the first miss: an `rm -r` may be under way, and would fail on finding a new socket. */
    if (self->misses < 2)
        return self->next_look;

    int status = has_no_name(self) ? -ENOENT : listen_on_socket(self, member->settings.group);

    /* A directory of overlayfs can keep its link count, but nothing can be made in it. */
    self->is_removed = status == -ENOENT;
    if (self->is_removed)
        member_log(member, "the directory %s has been removed", self->path);
    else if (status == 0)
        member_log(member, SOCKET_NAME " had been removed, and is made again");
    else if (self->misses == 2)
        member_log(member, "%s; until that works, only SIGTERM can stop the pool", error_message());
    return self->next_look;
}
