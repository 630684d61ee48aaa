/*
 * read.h - brings pages in. read_start() pins a run of blocks and starts at most one I/O; read_wait() then
 * sees each of them valid.
 *
 * A run is split where its blocks stop being alike (cached, on their way in, or absent), and at the end of a
 * segment. Finding that out can take pins beyond the split. They are forwarded to the next call, and
 * `npinned` alone says how many there are: what else lies in `buffers` means nothing.
 */
#ifndef BUFMGR_READ_H
#define BUFMGR_READ_H

#include "bufmgr/pin.h"

enum run_kind {
    RUN_CACHED,
    RUN_JOINED,
    RUN_ABSENT
};

struct read {
    struct pp_file *file;
    struct bulk_ring *ring; /* or NULL */
    buffer_id *buffers;     /* room for the larger of nblocks and npinned */
    pp_block block;
    uint32_t nblocks; /* in: wanted. Out: in this run, at least 1. */
    uint32_t npinned; /* in: forwarded to this call. Out: all that are pinned, so at least nblocks. */
    enum aio_start how;
    bool optional; /* give up rather than wait for a buffer or a handle */

    enum run_kind kind; /* out */
    aio_ref io;         /* out: for a run that is not cached, an I/O that may still be going on, or 0 */
};

/* After a failure, too, `npinned` buffers are pinned. -EAGAIN: an optional read would have to wait. */
int read_start(struct read *read);
/* Moves on past the run: its pins are now the caller's, and the rest are forwarded. */
void read_advance(struct read *read);
void read_release_forwarded(struct read *read);

/*
 * Returns once the pinned buffer is valid, or is this backend's own PP_ZERO page. An I/O that failed or fell
 * short leaves only an invalid buffer, so each backend that wants the page reads it again, and reports that.
 */
int read_wait(struct pp_file *file, buffer_id buffer, unsigned lock_flags);

/* Waits for a read, which goes on by itself if pp_interrupt ends that. */
int read_await_io(struct bufmgr *self, aio_ref io);

/* Pins one block, with its contents. */
int read_block(struct pp_file *file, pp_block block, unsigned pin_flags, unsigned lock_flags,
               buffer_id *buffer);
/* How many blocks to ask for at once when no stream's quota covers the pins. */
uint32_t read_modest_run(const struct bufmgr *self);
int read_prefetch(struct pp_file *file, pp_block first, uint32_t count);

/* Starts a staged read, whose buffers are listed and marked. */
void read_launch(struct bufmgr *self, aio_ref io, enum aio_start how);

/* The row of OP_READ. */
int read_prepare(void *context, uint32_t index, bool lasting, struct transfer *transfer);
void read_complete(void *context, uint32_t index, int result);

#endif
