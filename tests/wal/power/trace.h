/*
 * trace.h - a disk that remembers all that was done to one directory, by any process, and can lose power.
 *
 * It promises little more than POSIX does. A sync of a file covers the writes and resizes that had finished
 * when it began, and not the file's name. A sync of a directory covers the names in it; a rename from one
 * directory to another happens whole or not at all, and needs both synced. Of the rest any subset survives,
 * and of a write any of its sectors.
 */
#ifndef TESTS_WAL_POWER_TRACE_H
#define TESTS_WAL_POWER_TRACE_H

#include "tests/wal/power/sites.h"

#include <pthread.h>
#include <sys/types.h>

enum {
    MOST_EVENTS = 1 << 15,
    MOST_NODES = 2048,
    MOST_NAMES = 1024,
    LEAF_BYTES = 40,
    ROOT_NODE = 1 /* 0 is no node, and no name */
};

enum event_kind {
    EVENT_WRITE,
    EVENT_RESIZE,
    EVENT_RESERVE,
    EVENT_NAME, /* the node is made, renamed or unlinked */
    EVENT_SYNC
};

enum fate {
    FATE_OPEN, /* in the kernel's cache, unless it is synced */
    FATE_KEPT,
    FATE_LOST,
    FATE_TORN
};

struct event {
    enum event_kind kind;
    enum fate fate; /* a sync that is lost covers nothing */
    uint32_t node;
    uint32_t from, to; /* names */
    /* Counts of events. A write through a ring finishes after it is recorded, and a sync begins before. */
    uint32_t finished_at, began_at;
    uint64_t time;
    uint64_t offset, length; /* a resize has only the length */
    const char *bytes;
    uint64_t sectors_seed; /* if it is torn */
    const void *ring;
    uint64_t tag;
    const struct site *site; /* of a sync, or NULL */
};

struct trace {
    pthread_mutex_t lock;
    bool has_slow_syncs;
    dev_t device;
    uint32_t node_count, name_count;
    _Atomic uint32_t event_count;
    size_t bytes_used;
    struct node {
        ino_t inode;
        bool is_directory;
    } nodes[MOST_NODES];
    struct name {
        uint32_t directory;
        char leaf[LEAF_BYTES];
    } names[MOST_NAMES];
    struct event events[MOST_EVENTS];
    char bytes[64 << 20];
};

/* ---- recorder.c ---- */

/* Of a directory that is empty now. It is shared with children. */
struct trace *trace_new(const char *dir);
void trace_free(struct trace *self);
/* For this process and those that it forks from now on. With NULL, calls are only passed on. No sync ever is.
 */
void trace_record(struct trace *self);
/* Between these, a process that is killed has done nothing that it has not recorded. */
void trace_lock(struct trace *self);
void trace_unlock(struct trace *self);

/* ---- image.c ---- */

/* Makes `self` the first events of `whole`, as if all processes had been killed there. They may be the same.
 */
void trace_take(struct trace *self, const struct trace *whole, uint32_t events);
/* Settles the fate of every event. */
void trace_cut_power(struct trace *self, uint64_t *random);
/* Makes that directory hold what a program would find now. The trace is of that directory from then on. */
void trace_make_image(struct trace *self, int dir_fd);

#endif
