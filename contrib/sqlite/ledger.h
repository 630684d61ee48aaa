/*
 * ledger.h - the file NAME-pool, in which a database's connections record what part of it may be read from
 * the pool. docs/formats.md has its layout. It is shared through the pool, and is lost or kept together with
 * the pages that it describes: a new pool has no old page to serve, so any ledger will do for it.
 *
 * Calls return a negative errno from the pool, with pp_errmsg() set.
 */
#ifndef CONTRIB_SQLITE_LEDGER_H
#define CONTRIB_SQLITE_LEDGER_H

#include "contrib/sqlite/attachment.h"

/* A version of the database file. */
struct stamp {
    uint8_t header[24]; /* from STAMP_HEADER_OFFSET: has the journal mode and the change counter */
    uint64_t bytes;
    uint64_t modified_ns;
};

enum {
    STAMP_HEADER_OFFSET = 16
};

/* 1 if the pool's copy of these bytes is that of the file, else 0. */
int ledger_vouches_for(const struct attachment *attachment, uint64_t offset, size_t length);
/* 1, or 0 if the ledger says nothing about this database. */
int ledger_get_stamp(const struct attachment *attachment, struct stamp *stamp);
/* Counts a batch of reads that went to the file. 1 once they have cost about what a reset would, else 0. */
int ledger_count_detours(const struct attachment *attachment);

/* For the one connection that may change the file. */
int ledger_mark(const struct attachment *attachment, uint64_t offset, size_t length);
int ledger_cut(const struct attachment *attachment, uint64_t bytes);
int ledger_set_stamp(const struct attachment *attachment, const struct stamp *stamp);

/* Drops the database's pages from the pool, and vouches for all of it. Nobody may change the file meanwhile.
 */
int ledger_reset(const struct attachment *attachment, const struct stamp *stamp);

#endif
