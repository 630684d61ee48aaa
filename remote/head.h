/*
 * head.h - replaces HEAD, if it is still the one that was last seen.
 *
 * After an answer that leaves any doubt it reads HEAD, whose random number says whose write came first. Each
 * try sends the same bytes under the same condition, so one that arrives late does no harm.
 */
#ifndef REMOTE_HEAD_H
#define REMOTE_HEAD_H

#include "remote/bucket.h"

struct head_write {
    struct bucket *bucket; /* with no ETag if there is to be no HEAD yet */
    struct bucket_head wanted;
    struct store_request request;
    uint64_t deadline;
    unsigned doubts;
};

/* Never 0. */
uint64_t head_random(void);

/* Readies `request`, which the caller starts. Refuses a HEAD that no reader would take: nothing could mend
 * it. */
int head_write_begin(struct head_write *self, struct bucket *bucket, const struct bucket_head *wanted);
/*
 * After `request` has ended. 0: the bucket has the new HEAD. -EINPROGRESS: start `request` again. -ESTALE:
 * another has changed it. After any other error too, `request` is ready for a caller that will not give up.
 */
int head_write_step(struct head_write *self);

/* All of that, for a caller that can wait. */
int head_replace(struct bucket *bucket, const struct bucket_head *wanted);

#endif
