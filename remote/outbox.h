/*
 * outbox.h - the writer's objects on their way to the store. Nothing here waits.
 *
 * Records gather in a buffer, which is sealed into a log object when it is full or is to be published. HEAD
 * is replaced once the objects that it leads to are there (R1). A request is tried until it succeeds.
 */
#ifndef REMOTE_OUTBOX_H
#define REMOTE_OUTBOX_H

#include "remote/head.h"

struct upload;

struct outbox {
    struct bucket *bucket;
    struct bucket_head next; /* leads to the last sealed moment. The caller may give it a new base. */
    uint64_t next_log;

    char *buffer;
    size_t used;
    size_t moment_end; /* of the last moment in the buffer, or 0 */
    uint64_t mark, time_ns;

    struct upload *uploads;
    uint64_t log_bytes, segments; /* among them */
    uint64_t successes;

    struct head_write write;
    enum {
        OUTBOX_IDLE,
        OUTBOX_AWAITING_LOGS,
        OUTBOX_WRITING_HEAD
    } stage;
};

/*
 * The bucket has been claimed. With `afresh` the next HEAD will lead to none of its objects, and followers
 * will know that they have to begin again.
 */
int outbox_begin(struct outbox *self, struct bucket *bucket, bool afresh);
/* Abandons what is under way. It takes one of zeros too. */
void outbox_end(struct outbox *self);
/* Can HEAD name another term's log objects, and still all that it needs? */
bool outbox_can_follow(const struct bucket_head *head);

int outbox_put(struct outbox *self, struct bucket_record record, const void *payload);
/* Makes an object of the records up to the last moment, if there are any. */
int outbox_seal(struct outbox *self);
/* Seals, and sets about replacing HEAD. The stage is OUTBOX_IDLE before, and again when that is done. */
int outbox_publish(struct outbox *self);
/* Is there a moment, or a base, that HEAD does not lead to? */
bool outbox_has_news(const struct outbox *self);

/* Takes over `bytes`, which are from malloc(), even if it fails. */
int outbox_send_segment(struct outbox *self, uint64_t id, char *bytes, size_t length);

/* Moves requests along until one ends, or the deadline. -ESTALE if another has changed HEAD. */
int outbox_work(struct outbox *self, uint64_t deadline);

#endif
