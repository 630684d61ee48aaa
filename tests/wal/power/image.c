/* image.c - what a trace's directory holds after a power cut. */
#include "tests/wal/power/trace.h"

#include "tests/wal/power/directory.h"

#include "shmem/layout.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SECTOR_BYTES = 512,
    LARGEST_FILE = 1 << 20
};

void
trace_take(struct trace *self, const struct trace *whole, uint32_t events)
{
    if (self != whole) {
        self->node_count = whole->node_count;
        self->name_count = whole->name_count;
        self->bytes_used = 0;
        memcpy(self->nodes, whole->nodes, whole->node_count * sizeof *self->nodes);
        memcpy(self->names, whole->names, whole->name_count * sizeof *self->names);
        memcpy(self->events, whole->events, events * sizeof *self->events);
    }
    self->event_count = events;
    for (uint32_t i = 0; i < events; i++)
        if (self->events[i].finished_at > events)
            self->events[i].finished_at = events + 1; /* too late for any sync so far */
}

static bool
is_synced(const struct trace *self, const struct event *event, const uint32_t *synced_to)
{
    if (event->kind != EVENT_NAME)
        return event->finished_at <= synced_to[event->node];
    return (!event->from || event->finished_at <= synced_to[self->names[event->from].directory]) &&
           (!event->to || event->finished_at <= synced_to[self->names[event->to].directory]);
}

/* Coin tosses alone would seldom keep all of one file's writes and none of another's. */
static enum fate
draw_fate(const struct event *event, uint64_t cut_seed, uint64_t *random)
{
    uint64_t file_seed = cut_seed + event->node;
    uint64_t toss = test_random(random);

    if (event->kind == EVENT_NAME)
        return toss % 2 ? FATE_KEPT : FATE_LOST;
    switch (test_random(&file_seed) % 4) {
    case 0:
        return FATE_KEPT;
    case 1:
        return FATE_LOST;
    default:
        return (enum fate)(FATE_KEPT + toss % (event->kind == EVENT_WRITE ? 3 : 2));
    }
}

void
trace_cut_power(struct trace *self, uint64_t *random)
{
    const struct event *end = self->events + self->event_count;
    uint32_t synced_to[MOST_NODES] = {0};
    uint64_t cut_seed = test_random(random);

    for (const struct event *event = self->events; event < end; event++)
        if (event->kind == EVENT_SYNC && event->fate != FATE_LOST)
            synced_to[event->node] = (uint32_t) max_u64(synced_to[event->node], event->began_at);
    for (struct event *event = self->events; event < end; event++) {
        if (event->fate != FATE_OPEN || event->kind == EVENT_SYNC)
            continue;
        event->fate = is_synced(self, event, synced_to) ? FATE_KEPT : draw_fate(event, cut_seed, random);
        event->sectors_seed = test_random(random);
    }
}

/* ---- The image ---- */

struct contents {
    uint64_t length;
    char bytes[LARGEST_FILE];
};

static void
set_length(struct contents *file, uint64_t length)
{
    insist_on(length <= LARGEST_FILE);
    if (length > file->length)
        memset(file->bytes + file->length, 0, length - file->length);
    file->length = length;
}

static void
put_part(struct contents *file, const struct event *write, uint64_t from, uint64_t to)
{
    set_length(file, max_u64(file->length, to));
    memcpy(file->bytes + from, write->bytes + (from - write->offset), to - from);
}

/* The length that a torn write gave its file may survive without the bytes. */
static void
put_torn(struct contents *file, const struct event *write)
{
    uint64_t random = write->sectors_seed;
    uint64_t end = write->offset + write->length;

    if (test_random(&random) % 2)
        set_length(file, max_u64(file->length, end));
    for (uint64_t at = write->offset; at < end; at = round_up(at + 1, SECTOR_BYTES))
        if (test_random(&random) % 2)
            put_part(file, write, at, min_u64(end, round_up(at + 1, SECTOR_BYTES)));
}

static void
apply(struct contents *file, const struct event *event)
{
    if (event->kind == EVENT_WRITE && event->fate == FATE_TORN)
        put_torn(file, event);
    else if (event->kind == EVENT_WRITE)
        put_part(file, event, event->offset, event->offset + event->length);
    else if (event->kind == EVENT_RESIZE || (event->kind == EVENT_RESERVE && event->length > file->length))
        set_length(file, event->length);
}

static void
fill_file(const struct trace *self, uint32_t node, int fd)
{
    static struct contents file;

    file.length = 0;
    for (const struct event *event = self->events; event < self->events + self->event_count; event++)
        if (event->node == node && event->fate != FATE_LOST)
            apply(&file, event);
    insist_on(write(fd, file.bytes, file.length) == (ssize_t) file.length);
}

/* A node has one name at most. So a rename that survives without the one before it moves it all the same. */
static void
settle_names(const struct trace *self, uint32_t bearers[MOST_NAMES])
{
    uint32_t names[MOST_NODES] = {0};

    for (const struct event *event = self->events; event < self->events + self->event_count; event++) {
        if (event->kind != EVENT_NAME || event->fate == FATE_LOST)
            continue;
        bearers[names[event->node]] = 0;
        names[bearers[event->to]] = 0;
        bearers[event->to] = event->to ? event->node : 0;
        names[event->node] = event->to;
    }
}

static void
adopt(struct trace *self, uint32_t node, int fd)
{
    struct stat status;

    insist_on(fstat(fd, &status) == 0);
    self->device = status.st_dev;
    self->nodes[node].inode = status.st_ino;
}

/* A directory is named before anything in it is, so one pass finds it made, or lost. */
void
trace_make_image(struct trace *self, int dir_fd)
{
    uint32_t bearers[MOST_NAMES] = {0};
    int fds[MOST_NODES];

    directory_empty(dir_fd);
    settle_names(self, bearers);
    for (uint32_t node = 0; node < self->node_count; node++) {
        self->nodes[node].inode = 0;
        fds[node] = -1;
    }
    adopt(self, ROOT_NODE, fds[ROOT_NODE] = dir_fd);
    for (uint32_t name = 1; name < self->name_count; name++) {
        uint32_t node = bearers[name];
        int parent = node ? fds[self->names[name].directory] : -1;
        const char *leaf = self->names[name].leaf;

        if (parent < 0)
            continue;
        if (self->nodes[node].is_directory) {
            insist_on(mkdirat(parent, leaf, 0700) == 0);
            adopt(self, node, fds[node] = openat(parent, leaf, O_RDONLY | O_CLOEXEC));
            continue;
        }

        int fd = openat(parent, leaf, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        adopt(self, node, fd);
        fill_file(self, node, fd);
        close(fd);
    }
    for (uint32_t node = ROOT_NODE + 1; node < self->node_count; node++)
        if (fds[node] >= 0)
            close(fds[node]);
}
