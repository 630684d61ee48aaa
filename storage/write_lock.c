/* write_lock.c - keeps two pools from writing one file. */
#include "storage/write_lock.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/message.h"
#include "storage/descriptors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LAUNCHER_END,
    WORKER_END
};
enum {
    LAUNCHER_PATIENCE_MS = 1000
};

struct write_lock {
    void *mapping; /* NULL if it is not held */
    int fd;        /* on overlayfs, where a mapping keeps only the file beneath; or -1 */
};

int
write_locks_init(struct storage *self)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, self->lock_sockets) != 0)
        return fail_errno("cannot make the workers' sockets");
    self->write_locks = calloc(self->member->settings.max_files, sizeof *self->write_locks);
    return self->write_locks ? 0 : fail_os(ENOMEM, "cannot start the pool");
}

int
write_locks_socket(const struct storage *self)
{
    return self->lock_sockets[LAUNCHER_END];
}

static void
let_go(struct storage *self, file_id file)
{
    struct write_lock *lock = &self->write_locks[file];

    if (lock->mapping) {
        munmap(lock->mapping, 1);
        descriptor_close(&lock->fd);
    }
    lock->mapping = NULL;
}

/* The lower half of the descriptors may go to this. The pool needs the rest more. */
static int
spare_descriptor(int fd)
{
    struct rlimit limit = {0};
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    getrlimit(RLIMIT_NOFILE, &limit);
    if ((rlim_t) copy >= limit.rlim_cur / 2)
        descriptor_close(&copy);
    return copy;
}

static int
keep(struct storage *self, file_id file, int fd)
{
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);

    if (mapping == MAP_FAILED)
        return fail_errno("cannot keep the lock on %s", storage_name(self, file));
    let_go(self, file);
    self->write_locks[file] =
        (struct write_lock){mapping, path_is_on_overlay(fd) ? spare_descriptor(fd) : -1};
    return 0;
}

/* A message names a file. With a descriptor it means "hold this"; without, "let go", which is answered. */
void
write_locks_serve(struct storage *self)
{
    file_id file;
    int fds[MESSAGE_FDS];

    while (message_receive(self->lock_sockets[LAUNCHER_END], &file, sizeof file, fds, 0) == sizeof file) {
        if (fds[0] < 0) {
            let_go(self, file);
            message_send(self->lock_sockets[LAUNCHER_END], &file, sizeof file, NULL, 0);
        } else if (keep(self, file, fds[0]) < 0) {
            member_log(self->member, "%s", error_message());
        }
        descriptor_close(&fds[0]);
    }
}

void
write_locks_free(struct storage *self)
{
    for (file_id file = 0; self->write_locks && file < storage_entries_used(self); file++)
        let_go(self, file);
    free(self->write_locks);
    self->write_locks = NULL;
    descriptor_close(&self->lock_sockets[LAUNCHER_END]);
    descriptor_close(&self->lock_sockets[WORKER_END]);
}

static void
await_launcher(const struct storage *self, short event)
{
    if (member_launcher_lives(self->member))
        poll(&(struct pollfd){.fd = self->lock_sockets[WORKER_END], .events = event}, 1,
             LAUNCHER_PATIENCE_MS);
}

static int
tell_launcher(const struct storage *self, file_id file, int fd)
{
    await_launcher(self, POLLOUT);
    if (message_send(self->lock_sockets[WORKER_END], &file, sizeof file, &fd, fd >= 0) < 0)
        return fail(ENOLCK, "cannot pass the lock on %s to the launcher", storage_name(self, file));
    return 0;
}

/* The launcher goes first. Whoever is last to let go of a deleted file waits while its blocks are freed. */
void
write_lock_drop(struct storage *self, file_id file)
{
    file_id answer;

    if (!self->write_locks || !self->write_locks[file].mapping)
        return;
    while (recv(self->lock_sockets[WORKER_END], &answer, sizeof answer, 0) > 0)
        continue;
    if (tell_launcher(self, file, -1) == 0)
        await_launcher(self, POLLIN);
    let_go(self, file);
}

static int
lock_and_keep(struct storage *self, file_id file, int fd, bool first)
{
    if ((first && flock(fd, LOCK_EX | LOCK_NB) != 0) || flock(fd, LOCK_SH | LOCK_NB) != 0) {
        storage_recall_descriptors(self); /* it may be one of our own, from when the file had another entry */
        return fail(ENOLCK, "%s is being written by another pool, or is locked by another program",
                    storage_name(self, file));
    }

    int status = keep(self, file, fd);

    if (status == 0 && (status = tell_launcher(self, file, fd)) < 0 && first)
        let_go(self, file);
    return status;
}

static int
take(struct storage *self, file_id file, bool first)
{
    char path[PATH_BYTES];
    int probe = descriptors_probe(self, file, path);

    if (probe < 0)
        return probe;

    int fd = descriptor_reopen(probe, O_RDWR);
    int status =
        fd < 0 ? fail_errno("cannot open %s for writing", path) : lock_and_keep(self, file, fd, first);

    descriptor_close(&fd);
    close(probe);
    return status;
}

void
write_locks_tidy(struct storage *self)
{
    for (file_id file = 0; file < storage_entries_used(self); file++) {
        if (!storage_in_use(self, file) || !word_load(&self->files[file].writable))
            write_lock_drop(self, file);
        else if (!self->write_locks[file].mapping && take(self, file, false) < 0)
            member_log(self->member, "cannot lock a file again: %s", error_message());
    }
}

int
write_lock_take(struct storage *self, file_id file)
{
    struct file_entry *entry = &self->files[file];

    if (word_load(&entry->writable))
        return 0;
    descriptors_close_stale(self);

    int status = take(self, file, true);

    if (status == 0) {
        word_store(&entry->newly_locked, true);
        word_store(&entry->never_synced, true);
        word_store(&entry->writable, true);
    }
    return status;
}

bool
write_lock_file_is_deleted(const struct storage *self, file_id file)
{
    static const char mark[] = " (deleted)";
    uintptr_t start = self->write_locks ? (uintptr_t) self->write_locks[file].mapping : 0;
    char link[64];
    char target[PATH_MAX];

    (void) snprintf(link, sizeof link, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start,
                    start + (uintptr_t) getpagesize());

    ssize_t length = start ? readlink(link, target, sizeof target) : 0;

    return length >= (ssize_t) strlen(mark) &&
           memcmp(target + length - strlen(mark), mark, strlen(mark)) == 0;
}
