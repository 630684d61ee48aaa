/*
 * room.h - keeps G3, and the log within max_wal_size.
 *
 * If the writer could wait for room, a full log would block write-back, and so the checkpoint that frees it.
 * So it is commits that wait, before they are made. A process reserves some bytes for the open epoch, and
 * what it does not use comes back when that is sealed. Nothing has to be given back by a process that dies.
 *
 * Log files are made ahead of need by an errand, which the writer starts and does not wait for.
 */
#ifndef WAL_ROOM_H
#define WAL_ROOM_H

#include "wal/wal.h"

enum {
    ROOM_WAITED = 1
};

int room_reserve_slowly(struct wal *self, uint64_t epoch, uint64_t bytes);

/* For a backend. ROOM_WAITED: the epoch may be over, so try again. -E2BIG if it can never fit. */
static inline int
room_reserve(struct wal *self, uint64_t epoch, uint64_t bytes)
{
    if (unlikely(self->reserved_in != epoch || self->reserved_left < bytes))
        return room_reserve_slowly(self, epoch, bytes);
    self->reserved_left -= bytes;
    return 0;
}

/* A worker never waits, as a checkpoint may be waiting for it. It takes from the margin. */
void room_take(struct wal *self, uint64_t bytes);
/* So it asks this before it begins an operation. -EAGAIN, with no message, if it should come back later. */
int room_check_for_worker(struct wal *self);

/* The errand. */
int room_make(struct wal *self);
int room_await_errand(struct wal *self);
/* For the writer: starts the errand, or asks for a checkpoint, if it is time. */
void room_look_ahead(struct wal *self);
/* For the writer, should the workers have used up the margin: returns once the log reaches past `position`.
 */
int room_insist(struct wal *self, uint64_t position);
/* Is a commit waiting for room? */
bool room_is_wanted(const struct wal *self);

/* How much of max_wal_size lies after the last checkpoint, in thousandths. */
uint64_t room_used(const struct wal *self);
void room_ask_for_checkpoint(const struct wal *self, enum wal_urgency urgency);
/* A checkpoint has ended with that status. */
void room_note_checkpoint(struct wal *self, int status);

enum {
    ROOM_USED_TO_BEGIN = 333, /* a paced checkpoint */
    ROOM_USED_TO_HURRY = 667
};

#endif
