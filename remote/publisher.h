/*
 * publisher.h - the worker that keeps a pool's logged files in a bucket, and what others ask of it.
 *
 * It reads the write-ahead log as that becomes durable, and holds no lock and no page, so no commit waits for
 * it. Whatever goes wrong, it claims the bucket again, and compares the files with what is there.
 */
#ifndef REMOTE_PUBLISHER_H
#define REMOTE_PUBLISHER_H

#include "remote/state.h"

struct publisher;

/* Lists the files. If that is before the pool's first logged change, those that are as they were need no
 * reading. */
int publisher_make(struct wal *wal, struct remote_state *state, struct publisher **publisher);
/* Returns once the worker is to exit, and frees it. */
void publisher_run(struct publisher *self);

/* ---- For other processes (await.c) ---- */

/* Has the publisher start on it. 0 if the store has it already, and otherwise -EAGAIN with no message. */
int publisher_request(struct wal *wal, struct remote_state *state, uint64_t mark);
/* Within lock_timeout. */
int publisher_await(struct wal *wal, struct remote_state *state, uint64_t mark);

/* After the pool's last checkpoint. True once the rest is published, or never will be. */
bool publisher_finish(const struct member *member, struct remote_state *state);
/* 0; -EEXIST if another has the bucket; or -ECOMM if the store has failed for too long. */
int publisher_outcome(const struct remote_state *state);

#endif
