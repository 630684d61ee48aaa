/* directory.c - the launcher's hold on its directory: the lock, the socket and the log. */
#include "proc/directory.h"

#include "base/clock.h"
#include "proc/protocol.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOG_NAME "pinpool.log"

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
        if (mkdir(path, 0777) == 0 ? !sync_parent(path) : errno != EEXIST)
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

static int
listen_on_socket(struct directory *self)
{
    struct sockaddr_un address = protocol_address(self->fd);
    struct stat status;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fstatat(self->fd, SOCKET_NAME, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISSOCK(status.st_mode))
        unlinkat(self->fd, SOCKET_NAME, 0);
    if (fd < 0 || fchmod(fd, 0600) != 0 || bind(fd, (struct sockaddr *) &address, sizeof address) != 0) {
        int error = fail_errno("cannot make %s/" SOCKET_NAME, self->path);

        descriptor_close(&fd);
        return error;
    }
    self->listen_fd = fd;
    return listen(fd, SOMAXCONN) == 0 ? 0 : fail_errno("cannot listen on %s/" SOCKET_NAME, self->path);
}

int
directory_open_socket_and_log(struct directory *self, struct member *member)
{
    int status = listen_on_socket(self);

    if (status < 0)
        return status;
    member->log_fd = openat(self->fd, LOG_NAME, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);
    return member->log_fd < 0 ? fail_errno("cannot open %s/" LOG_NAME, self->path) : 0;
}

void
directory_remove_socket(struct directory *self)
{
    if (self->listen_fd >= 0)
        unlinkat(self->fd, SOCKET_NAME, 0);
    descriptor_close(&self->listen_fd);
}
