/*
 * replay.h - applies records to plain files, with no pool: for recovery, and for a backup.
 *
 * Ranges are written blindly. That mends a torn page, and can be repeated from the start after a crash at any
 * point. Pages are gathered in memory, so that each is written about once, and in order.
 */
#ifndef WAL_REPLAY_H
#define WAL_REPLAY_H

#include "wal/records.h"

/* The caller sets the first two, and zeroes the rest. It stays where it is until replay_finish(). */
struct replay_file {
    struct wal_file file; /* its path and format */
    uint64_t bytes;       /* its size so far */

    bool is_cut;
    uint64_t cut_to;  /* what the disk has past this is to go */
    uint64_t reach;   /* the end of the last byte that was written, and not cut since */
    uint64_t longest; /* no segment exists past this, unless all before it do */
};

struct replay;

/* Paths are beneath `dir_fd`. It uses about `memory` bytes. */
int replay_begin(int dir_fd, uint64_t memory, struct replay **replay);
void replay_end(struct replay *self);

/* A WAL_WRITE, a WAL_GROW or a WAL_TRUNCATE, whatever its stage. */
int replay_apply(struct replay *self, struct replay_file *file, const struct wal_entry *entry);
/* Writes and syncs the pages that are in memory, of all files. */
int replay_flush(struct replay *self);
/* After that: gives the file its exact size, and syncs it with its name. */
int replay_finish(struct replay *self, struct replay_file *file);

#endif
