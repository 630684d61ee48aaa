/* await.h - waits for epochs to be durable. A mark is an epoch. */
#ifndef WAL_AWAIT_H
#define WAL_AWAIT_H

#include "wal/wal.h"

/* Covers every commit that has been made. */
static inline uint64_t
wal_mark(const struct wal *self)
{
    return word_load(&self->state->latest);
}

/* For a number that comes from a program: -EINVAL if it never was a mark, -ENOTRECOVERABLE if it was lost. */
int wal_check_mark(const struct wal *self, uint64_t mark);

/* Has the writer start on it. 0 if it is durable already, and otherwise -EAGAIN with no message. */
int wal_request(struct wal *self, uint64_t mark);
int wal_await(struct wal *self, uint64_t mark);

/* The mark that covers a stamp's commit; 0 if that is durable. */
static inline uint64_t
wal_mark_of_stamp(const struct wal *self, uint64_t stamp)
{
    uint64_t durable = word_load(&self->state->durable);
    uint64_t epoch = durable + (uint32_t) ((stamp >> 32) - durable);

    return stamp && epoch > durable && epoch <= wal_mark(self) ? epoch : 0;
}

#endif
