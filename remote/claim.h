/* claim.h - who may write to a bucket. Both ways to become its writer raise the term (R2). */
#ifndef REMOTE_CLAIM_H
#define REMOTE_CLAIM_H

#include "remote/bucket.h"
#include "remote/stub.h"

struct claimant {
    int dir_fd;
    const struct wal_checkpoint *checkpoint; /* for its gaps */
    uint64_t mark;                           /* the highest that the directory has given out */
    uint32_t page_bytes;
};

/* What a stub knows the bucket by. */
uint64_t claim_place(const struct bucket *bucket);
/* Has the directory published to this URL before? */
bool claim_is_familiar(const struct bucket *bucket, const struct stub *stub);

/* Begins a history if the bucket has none. -EEXIST if the directory does not continue the one that it has. */
int claim_bucket(struct bucket *bucket, const struct claimant *claimant, struct stub *stub);

/* Fences the writer. Fills in what a directory must have, besides the files, to continue from there. */
int claim_by_force(struct bucket *bucket, struct stub *stub, struct wal_checkpoint *checkpoint);

#endif
