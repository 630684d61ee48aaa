/*
 * claim.h - keeps calls that would get in each other's way apart.
 *
 * A claim is a reference to the call's handle. So it outlives a worker that dies, passes to the one that runs
 * the call again, and is given up by finishing. Whoever finds it taken waits for that handle, and it is the
 * caller that waits: a worker is never used up by waiting its turn.
 *
 * There are three things to claim.
 *  - A file, to change its length or drop its pages. That claim can hold off pins and writes as well.
 *  - A turn at flushing or syncing a file, or at a checkpoint. One turn serves all who asked before it began,
 *    so concurrent callers share an fsync, and a file that hangs keeps only one worker.
 *  - Keys, which stand for names and inodes that need not be in the file table.
 */
#ifndef AIO_CLAIM_H
#define AIO_CLAIM_H

#include "aio/aio.h"

#define ANY_CLAIM AIO_REF_TAG

/* The unfinished operation whose claim on the file holds off any of `holds`, or 0. */
aio_ref call_holding(const struct aio *self, file_id file, AO_t holds);

/* The unfinished operation that has that claim, or 0. */
aio_ref claim_owner(const struct aio *self, enum claim_kind kind, file_id file);
/* Returns 0 after a full barrier, or else the operation that has the claim. */
aio_ref claim_take(const struct aio *self, enum claim_kind kind, file_id file, aio_ref ref, AO_t holds);
/* The same two, for a word that no row of the table names. */
aio_ref claim_word_holder(const struct aio *self, AO_t *word, AO_t holds);
aio_ref claim_word_take(const struct aio *self, AO_t *word, aio_ref ref, AO_t holds);
/* NULL if that kind of claim is not a turn. */
struct turn *claim_turn(const struct aio *self, enum claim_kind kind, file_id file);

enum {
    CLAIM_KEYS = 8,
    KEY_SHARED = 1 /* the lowest bit of a key: two that both have it do not conflict */
};

/* By caller's slot. The caller empties it, and then the worker that runs its call writes the keys. */
struct claimed_keys {
    alignas(CACHE_LINE) AO_t ref;
    AO_t keys[CLAIM_KEYS];
};

void claim_no_keys(const struct aio *self, aio_ref ref);
/* Puts the key in that place, in exchange for what was there. Returns 0, or the call that has it. */
aio_ref claim_key(const struct aio *self, aio_ref ref, unsigned place, uint64_t key);

#endif
