/* start.h - makes the log, when a pool first needs it. For workers. */
#ifndef WAL_START_H
#define WAL_START_H

#include "wal/wal.h"

/* One worker at a time starts the log, or makes a checkpoint. */
int wal_lock(struct wal *self, uint64_t deadline);
void wal_unlock(struct wal *self);

/* Returns at once if it has been started. The launcher then forks the writer. */
int wal_start(struct wal *self);
/* For the launcher, before it lets the pool grow past the most buffers that it has had, `covered`. */
int wal_cover_buffers(struct wal *self, int segment_fd, uint32_t covered, uint32_t buffers);
/* Gives a backend's ring its memory. */
int wal_back_ring(struct wal *self, uint32_t slot);

#endif
