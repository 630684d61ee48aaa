/*
 * append.h - puts a commit into this process's ring.
 *
 *     do {
 *         append_begin(wal, &try);
 *         ... records from try.at up to try.limit, or loans ...
 *         append_reserve(wal, &try, bytes);
 *         ... stamps ...
 *     } while (!append_commit(wal, &try));
 *
 * The caller holds all its locks throughout. So whoever comes after it reads the same epoch or a later one
 * (G1).
 */
#ifndef WAL_APPEND_H
#define WAL_APPEND_H

#include "wal/records.h"
#include "wal/room.h"

struct append {
    AO_t word; /* as it was before the epoch was read */
    uint64_t epoch;
    struct wal_commit *commit;
    char *at, *limit;
    uint32_t number; /* the caller raises it above those of its pages' stamps */
};

int append_begin(struct wal *self, struct append *try);

/* `lent_bytes` are those that the loans will take in the log. Gives what room_reserve() does. */
int append_reserve(struct wal *self, struct append *try, uint64_t lent_bytes);

/* False if the epoch was sealed first, or the pool closed. */
static inline bool
append_commit(struct wal *self, const struct append *try)
{
    try->commit->stamp = stamp_of(try->epoch, try->number);
    try->commit->bytes = (uint32_t) (try->at - (char *) try->commit);
    word_store(&self->own->last_stamp, try->commit->stamp);
    return word_swap_if(&self->own->commits, try->word, commit_next(try->word, try->commit->bytes));
}

/*
 * For a worker: one record, after all the backends' commits of its epoch. To come before later ones too, it
 * must be awaited before they can be made.
 */
int append_record(struct wal *self, struct wal_record record, const void *payload);
int append_record_and_await(struct wal *self, struct wal_record record, const void *payload);

/* For a worker: sees that the open epoch gets a frame, if it is still that one. */
void append_nothing(struct wal *self, uint64_t epoch);

#endif
