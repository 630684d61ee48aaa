/*
 * stream.h - read streams: pins pages in the order that a caller names them, reading ahead.
 *
 * The queue is circular, and three positions run through it and never wrap:
 *
 *     head ........... pinned ............. named
 *     |  pinned; cached   |  only the block     |
 *     |  or being read    |  number is known    |
 *
 * Pins that a split read forwards are not in the queue. They stay in the pending read, which counts them.
 */
#ifndef BUFMGR_STREAM_H
#define BUFMGR_STREAM_H

#include "bufmgr/read.h"

enum {
    STREAM_MAX_EXTRA_BYTES = 65536
};

/* Where a stream's blocks come from: `next`, or if that is NULL a range. */
struct stream_source {
    pp_next_fn *next;
    void *arg;
    size_t extra_bytes;
    pp_block first, count;
};

struct stream_entry {
    pp_block block;
    buffer_id buffer;
};

struct pp_stream {
    struct bufmgr *bufmgr;
    struct pp_file *file;
    struct stream_source source;
    struct stream_source own_source; /* with PP_ASYNC, the caller's: `source` then only leads to it */
    pp_block range_done;
    unsigned flags;
    bool ended;       /* the source has said so */
    bool in_callback; /* so that it cannot use this stream */

    struct stream_entry *queue;
    char *extras;
    uint64_t mask, head, pinned, named;

    uint32_t distance;    /* how far past the head to pin. At 1, with nothing pinned, the fast path runs. */
    uint32_t streak;      /* how far past the head the fast path names blocks */
    uint32_t quick_reads; /* in a row, that the kernel served from its cache */
    uint32_t max_distance, combine_limit, max_ios;
    uint32_t counted_pins; /* of the backend's look-ahead */

    struct read read;
    aio_ref *ios; /* that may still be going on */
    uint32_t io_count;
    struct bulk_ring ring;

    struct pp_stream *next, **previous; /* the backend's */
};

int stream_open(struct pp_file *file, const struct stream_source *source, unsigned flags,
                struct pp_stream **stream);
/* As pp_stream_next(), with the buffer pinned and locked for the caller. Sets entry->block after a failure
 * too. */
int stream_next(struct pp_stream *stream, struct stream_entry *entry, void **extra);
void stream_reset(struct pp_stream *stream);
void stream_close(struct pp_stream *stream);
void stream_free_all(struct bufmgr *self);

#endif
