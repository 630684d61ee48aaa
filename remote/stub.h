/*
 * stub.h - pinpool.remote, by which a directory shows that it continues a bucket's history.
 *
 * A start under another prefix may be a slip of the finger. So the stub that it displaces is kept, and a
 * start under the old prefix takes that up again.
 *
 * A stub also has notes of files that were the same on disk and in the bucket. A file that still has the size
 * and the ctime of its note need not be read again.
 */
#ifndef REMOTE_STUB_H
#define REMOTE_STUB_H

#include "remote/format.h"

#define STUB_MAGIC "PPS3STUB"

struct stub_note {
    uint64_t file; /* its ID in the bucket */
    struct wal_identity identity;
    uint64_t bytes, changed_ns;
};

/* Stored with its notes. Its seal's `number` is theirs. */
struct stub {
    struct bucket_seal seal;
    uint64_t place; /* a hash of the URL */
    /* HEAD has one of these. The second is stored here first, so that no crash can lock the directory out. */
    uint64_t owner, next_owner;
    struct stub_note notes[];
};

/* The one for that place, or else the present one, or else one of zeros. The caller frees it. */
int stub_read(int dir_fd, uint64_t place, struct stub **stub);
/* Durably. */
int stub_write(int dir_fd, struct stub *stub);
/* Before that: keeps the present one as an earlier one, if it is of another place and history. */
int stub_keep_displaced(int dir_fd, const struct stub *successor);
/* For a directory that no longer has the files that they were for. */
int stub_forget_earlier(int dir_fd);
/* Leaves it with no notes, and room for that many. */
int stub_clear_notes(struct stub **stub, uint64_t room);
/* Before notes are written: lets the clock of ctimes tick, so that any later change shows. */
void stub_let_time_pass(void);

#endif
