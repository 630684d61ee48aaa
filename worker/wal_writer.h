/*
 * wal_writer.h - decides when each epoch is sealed.
 *
 * It seals at once if anyone waits, and all who come while that frame is written share the next. Otherwise it
 * looks by the clock, so that commits need not wake it: often enough that no ring fills, and within
 * wal_delay.
 */
#ifndef WORKER_WAL_WRITER_H
#define WORKER_WAL_WRITER_H

#include "wal/wal.h"

/* Returns when it is dismissed, or the launcher is dead. */
void wal_writer_run(struct wal *self);

#endif
