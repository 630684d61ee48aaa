/*
 * trail.h - a bucket's files as of one HEAD, and the way to the next. It never waits.
 *
 * It keeps the base and the log since then in memory. A new HEAD's objects are fetched and checked beside
 * those, and nothing that is shown changes until trail_advance().
 */
#ifndef REMOTE_TRAIL_H
#define REMOTE_TRAIL_H

#include "remote/bucket.h"
#include "remote/overlay.h"

enum {
    TRAIL_REQUESTS = 16
};

enum trail_stage {
    TRAIL_IDLE,
    TRAIL_POLLING,
    TRAIL_FETCHING,
    TRAIL_READY /* to advance */
};

struct trail_object {
    void *bytes; /* NULL until it has come */
    size_t length;
};

/* The files as of a HEAD. */
struct trail_state {
    bool is_there; /* or else the manifest is of no HEAD */
    struct bucket_head head;
    struct manifest manifest;
    struct overlay overlay;
};

struct trail {
    enum trail_stage stage;
    struct trail_state shown; /* its overlay goes over the images */
    struct trail_state next;  /* when it is ready. Its overlay goes over what is shown, unless it jumps. */
    bool jumps;               /* the log between the two is not to be had, so anything may have changed */
    uint64_t current_polls;   /* counts the times that it has found itself up to date */

    struct bucket bucket;
    uint64_t most_bytes, bytes; /* of `base` and `logs` */
    struct trail_object base;   /* of `next` */
    uint64_t base_id;
    struct trail_object *logs; /* they belong to `history`, and are numbered from `first_log` */
    uint64_t history, first_log, log_count, next_to_ask;
    struct trail_object *old_logs; /* those that `shown` needs, if `logs` do not follow on from them */
    uint64_t old_log_count;
    bool has_failed_to_bridge;

    struct trail_request {
        struct store_request request; /* its context is the trail while it is under way */
        uint64_t log;                 /* 0 for HEAD or the base */
    } requests[TRAIL_REQUESTS];
};

void trail_init(struct trail *self, const struct bucket *bucket, uint32_t page_bytes, uint64_t most_bytes);

/* These two are for an idle trail. After a failure, of them or of the next, it is idle again. */
void trail_poll(struct trail *self);
int trail_head_for(struct trail *self, const struct bucket_head *head);
/* Takes a request that has ended, and whose context is the trail. */
int trail_take(struct trail *self, struct store_request *request);

/* Shows the next state. If that fails, which takes a lack of memory, it shows nothing. */
int trail_advance(struct trail *self);

#endif
