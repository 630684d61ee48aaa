/*
 * tail.h - reads the log of a running pool, from its last checkpoint on, as frames become durable.
 *
 * The files as that checkpoint left them, or as they are at any later time, together with these frames give
 * the files as of any frame that became durable after they were read. A tail asks the pool to keep the part
 * that it has not read. The pool does so only within max_wal_size, and only while the tail's process lives.
 */
#ifndef WAL_TAIL_H
#define WAL_TAIL_H

#include "wal/checkpoint_file.h"
#include "wal/reader.h"
#include "wal/wal.h"

struct wal_tail {
    struct wal *wal;
    struct checkpoint_file checkpoint; /* where it began. Its bindings come before the first frame. */
    struct wal_reader reader;          /* its `epoch` is the next frame's */
};

/*
 * One for each slot, a backend's or a worker's. `dir_fd` is the pool's directory, and stays open. The log
 * need not exist yet. End it after a failure too.
 */
int wal_tail_begin(struct wal_tail *self, struct wal *wal, int dir_fd);
void wal_tail_end(struct wal_tail *self);

/* The last epoch of which anything can have reached the logged files, their names included. */
static inline uint64_t
wal_tail_durable(const struct wal_tail *self)
{
    return word_load(&self->wal->state->durable);
}

/*
 * 1: the next frame, which lasts until the next call. 0: it is not durable yet.
 * -EOVERFLOW: the pool has had to reuse that part of the log. -ESHUTDOWN: it has closed its log.
 */
int wal_tail_next(struct wal_tail *self, struct wal_frame *frame);

#endif
