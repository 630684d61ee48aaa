/*
 * operation.h - one row of the table of file operations.
 *
 * This folder knows an operation only by its row. bufmgr/operations.h numbers the rows, and
 * worker/operations.c fills them in.
 */
#ifndef AIO_OPERATION_H
#define AIO_OPERATION_H

#include "shmem/atomic.h"

#include <sys/uio.h>

/* Separate queues, served by different workers, keep a long sync from holding up reads and opens. */
enum aio_queue {
    QUEUE_PAGES, /* nothing here waits for a sync */
    QUEUE_FILES,
    QUEUE_NAMES,
    QUEUE_STORE, /* in a follower, whose files are in an object store */
    AIO_QUEUES
};

/* What the caller claims before any worker hears of its call: see claim.h. */
enum claim_kind {
    CLAIM_NOTHING,
    CLAIM_FILE, /* to change its length, or drop its pages */
    CLAIM_FLUSH_TURN,
    CLAIM_SYNC_TURN,
    CLAIM_CHECKPOINT_TURN,
};

/* What a file's claim holds off, besides other claims. */
#define HOLD_PINS ((AO_t) 1 << 63)
#define HOLD_ONE_BUFFER ((AO_t) 1 << 62) /* new pins of it: see bufmgr/vacate.h */
#define HOLD_END ((AO_t) 1 << 61)        /* transactions that rely on its size */
#define HOLD_LOGGING ((AO_t) 1 << 60)    /* opens for writing */
#define HOLD_WRITES ((AO_t) 1 << 59)

struct transfer {
    int fd;
    int part_count; /* 0: there is nothing to do */
    uint64_t offset;
    struct iovec *parts; /* the caller's, with room for one part for each buffer */
    bool is_write;
};

struct call;

struct operation {
    const char *name;
    enum aio_queue queue;
    enum claim_kind claim;
    AO_t holds;
    bool syncs_segments;  /* on a segmented file it may have to sync, and so goes to QUEUE_FILES */
    bool needs_open_pool; /* it is not begun once the pool has closed */
    bool is_read;         /* backends may do it too, and it may wait until somebody wants its pages */
    bool asks_store;      /* in a follower it goes to QUEUE_STORE, whose worker has its own way of doing it */

    /*
     * A row is one of three things, and each function gets the `context` that aio_layout() was given.
     *
     * A transfer is one read or write. With `lasting`, its memory must stay as it is until it completes.
     */
    int (*prepare)(void *context, uint32_t handle, bool lasting, struct transfer *transfer);
    void (*complete)(void *context, uint32_t handle, int result);
    /* An errand has all that it needs in its handle, so its starter is free not to wait for it. */
    int (*errand)(void *context, uint32_t handle);
    /* A call has a page of arguments, and its caller waits: see call.h. */
    int (*run)(void *context, struct call *call);
};

#endif
