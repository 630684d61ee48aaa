/* recorder.c - the functions that the linker's --wrap puts between the pool and the kernel, to fill a trace.
 */
#include "tests/wal/power/trace.h"

#include "tests/support/harness.h"
#undef fail

#include "aio/ring.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LONGEST_SYNC_US = 128
};

const struct site *site_under_way;
bool gate_is_removed;

static struct trace *trace;

static void
need_room(bool has_room)
{
    if (has_room)
        return;
    (void) fprintf(stderr, "the trace is full\n");
    abort();
}

static uint32_t
add_node(struct trace *self, const struct stat *status)
{
    need_room(self->node_count < MOST_NODES);
    self->nodes[self->node_count] = (struct node){status->st_ino, S_ISDIR(status->st_mode)};
    return self->node_count++;
}

struct trace *
trace_new(const char *dir)
{
    struct trace *self = shared_alloc(sizeof *self);
    pthread_mutexattr_t attributes;
    struct stat status;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&self->lock, &attributes);
    ck_assert_int_eq(stat(dir, &status), 0);
    self->device = status.st_dev;
    self->node_count = self->name_count = 1;
    add_node(self, &status);
    return self;
}

void
trace_free(struct trace *self)
{
    munmap(self, sizeof *self);
}

void
trace_record(struct trace *self)
{
    trace = self;
}

void
trace_lock(struct trace *self)
{
    pthread_mutex_lock(&self->lock);
}

void
trace_unlock(struct trace *self)
{
    int error = errno;

    pthread_mutex_unlock(&self->lock);
    errno = error;
}

/* 0 if it is none of ours. The newest comes first, since an inode's number may be used again. */
static uint32_t
node_at(int fd, const char *path)
{
    struct stat status;

    if (!trace || fstatat(fd, path, &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 ||
        status.st_dev != trace->device || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return 0;

    uint32_t node = trace->node_count - 1;

    while (node > 0 && trace->nodes[node].inode != status.st_ino)
        node--;
    return node;
}

static uint32_t
name_at(int dir_fd, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *leaf = slash ? slash + 1 : path;
    char parent[PATH_BYTES];
    struct name name = {0};

    (void) snprintf(parent, sizeof parent, "%.*s.", (int) (leaf - path), path);
    (void) snprintf(name.leaf, sizeof name.leaf, "%s", leaf);
    name.directory = node_at(dir_fd, parent);
    for (uint32_t i = 1; i < trace->name_count; i++)
        if (memcmp(&trace->names[i], &name, sizeof name) == 0)
            return i;
    need_room(trace->name_count < MOST_NAMES);
    trace->names[trace->name_count] = name;
    return trace->name_count++;
}

/* A call and its record are made under the lock, so that the trace has the kernel's order. */
static uint32_t
lock_if_ours(int fd, const char *path)
{
    uint32_t node = node_at(fd, path);

    if (node)
        trace_lock(trace);
    return node;
}

static struct event *
record(struct event event)
{
    need_room(trace->event_count < MOST_EVENTS);
    event.time = clock_now();
    event.finished_at = trace->event_count + 1;
    trace->events[trace->event_count] = event;
    return &trace->events[trace->event_count++];
}

static void
record_and_unlock(bool succeeded, struct event event)
{
    if (event.node && succeeded)
        record(event);
    if (event.node)
        trace_unlock(trace);
}

static struct event *
record_write(uint32_t node, const void *bytes, size_t length, uint64_t offset)
{
    char *copy = trace->bytes + trace->bytes_used;

    need_room((trace->bytes_used += length) <= sizeof trace->bytes);
    memcpy(copy, bytes, length);
    return record(
        (struct event){EVENT_WRITE, .node = node, .offset = offset, .length = length, .bytes = copy});
}

static void
record_creation(int dir_fd, const char *path)
{
    struct stat status;

    if (fstatat(dir_fd, path, &status, 0) == 0)
        record((struct event){EVENT_NAME, .node = add_node(trace, &status), .to = name_at(dir_fd, path)});
}

/* Those around an open. The pool's log of messages is appended to, and is of no interest. */
struct opening {
    bool is_recorded;
    uint32_t node;
};

static struct opening
begin_open(int dir_fd, const char *path, uint64_t flags)
{
    if (!trace || !(flags & (O_CREAT | O_TRUNC)) || (flags & O_APPEND))
        return (struct opening){0};
    trace_lock(trace);
    return (struct opening){true, node_at(dir_fd, path)};
}

static int
end_open(struct opening opening, int fd, int dir_fd, const char *path, uint64_t flags)
{
    if (!opening.is_recorded)
        return fd;
    if (fd >= 0 && !opening.node)
        record_creation(dir_fd, path);
    else if (fd >= 0 && (flags & O_TRUNC))
        record((struct event){EVENT_RESIZE, .node = opening.node});
    trace_unlock(trace);
    return fd;
}

/* It takes a while, as on a disk, so that other things happen meanwhile. */
static int
record_sync(int fd)
{
    uint32_t node = lock_if_ours(fd, "");

    if (!node)
        return 0;

    struct event event = {EVENT_SYNC, .node = node, .began_at = trace->event_count, .site = site_under_way};

    trace_unlock(trace);
    if (trace->has_slow_syncs)
        usleep((useconds_t) (clock_now() / 7 % LONGEST_SYNC_US));
    trace_lock(trace);
    record_and_unlock(true, event);
    return 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names */

#define WRAP(type, name, ...)                                                                                \
    type __real_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__)

WRAP(int, fdatasync, int fd)
{
    return record_sync(fd);
}

WRAP(int, fsync, int fd)
{
    return record_sync(fd);
}

WRAP(ssize_t, pwrite, int fd, const void *from, size_t length, off_t offset)
{
    uint32_t node = lock_if_ours(fd, "");
    ssize_t written = __real_pwrite(fd, from, length, offset);

    if (node && written > 0)
        record_write(node, from, (size_t) written, (uint64_t) offset);
    if (node)
        trace_unlock(trace);
    return written;
}

WRAP(uint32_t, ring_stage, struct ring *ring, const struct transfer *transfer, uint64_t tag)
{
    uint32_t node = transfer->is_write ? lock_if_ours(transfer->fd, "") : 0;
    uint64_t offset = transfer->offset;

    for (int i = 0; node && i < transfer->part_count; offset += transfer->parts[i++].iov_len) {
        struct event *event =
            record_write(node, transfer->parts[i].iov_base, transfer->parts[i].iov_len, offset);

        event->finished_at = UINT32_MAX;
        event->ring = ring;
        event->tag = tag;
    }
    if (node)
        trace_unlock(trace);
    return __real_ring_stage(ring, transfer, tag);
}

WRAP(bool, ring_peek, const struct ring *ring, struct ring_event *seen)
{
    bool found = __real_ring_peek(ring, seen);

    if (!found || !trace)
        return found;
    trace_lock(trace);
    for (struct event *event = trace->events; event < trace->events + trace->event_count; event++)
        if (event->finished_at == UINT32_MAX && event->ring == ring && event->tag == seen->tag)
            event->finished_at = trace->event_count;
    trace_unlock(trace);
    return true;
}

WRAP(int, ftruncate, int fd, off_t bytes)
{
    uint32_t node = lock_if_ours(fd, "");
    int result = __real_ftruncate(fd, bytes);

    record_and_unlock(result == 0, (struct event){EVENT_RESIZE, .node = node, .length = (uint64_t) bytes});
    return result;
}

WRAP(int, posix_fallocate, int fd, off_t offset, off_t bytes)
{
    uint32_t node = lock_if_ours(fd, "");
    int error = __real_posix_fallocate(fd, offset, bytes);

    record_and_unlock(!error,
                      (struct event){EVENT_RESERVE, .node = node, .length = (uint64_t) (offset + bytes)});
    return error;
}

WRAP(int, renameat, int from_fd, const char *from, int to_fd, const char *to)
{
    struct event event = {EVENT_NAME, .node = lock_if_ours(from_fd, from)};

    if (event.node) {
        event.from = name_at(from_fd, from);
        event.to = name_at(to_fd, to);
    }

    int result = __real_renameat(from_fd, from, to_fd, to);

    record_and_unlock(result == 0, event);
    return result;
}

WRAP(int, unlinkat, int dir_fd, const char *path, int flags)
{
    uint32_t node = lock_if_ours(dir_fd, path);
    uint32_t name = node ? name_at(dir_fd, path) : 0;
    int result = __real_unlinkat(dir_fd, path, flags);

    record_and_unlock(result == 0, (struct event){EVENT_NAME, .node = node, .from = name});
    return result;
}

WRAP(int, mkdirat, int dir_fd, const char *path, mode_t mode)
{
    struct opening opening = begin_open(dir_fd, path, O_CREAT);

    return end_open(opening, __real_mkdirat(dir_fd, path, mode), dir_fd, path, O_CREAT);
}

WRAP(int, openat, int dir_fd, const char *path, int flags, mode_t mode)
{
    struct opening opening = begin_open(dir_fd, path, (unsigned) flags);

    return end_open(opening, __real_openat(dir_fd, path, flags, mode), dir_fd, path, (unsigned) flags);
}

WRAP(int, beneath_open, int dir_fd, const char *path, int flags)
{
    struct opening opening = begin_open(dir_fd, path, (unsigned) flags);
    struct trace *recording = trace;

    trace = NULL; /* it may come to openat() */

    int fd = __real_beneath_open(dir_fd, path, flags);

    trace = recording;
    return end_open(opening, fd, dir_fd, path, (unsigned) flags);
}

/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
