/*
 * draft.h - the database as one connection sees it: the store, under what its open transaction has written.
 * The writes are private, spilled pages too, so a rollback or a kill leaves nothing for others to undo.
 */
#ifndef CONTRIB_SQLITE_LOGGED_DRAFT_H
#define CONTRIB_SQLITE_LOGGED_DRAFT_H

#include "contrib/sqlite/logged/spool.h"
#include "contrib/sqlite/logged/store.h"

struct draft {
    struct store *store;
    struct snapshot base;
    uint64_t bytes; /* the file's size. Pages past it do not count */

    uint32_t page_bytes; /* the length of the first write. A VACUUM may go on in another */
    uint32_t count;
    uint32_t capacity;
    uint32_t *pages;   /* their numbers, from 0, in the order in which the spool has them */
    uint32_t *buckets; /* 2 * capacity of them, open-addressed: an index in `pages` plus 1, or 0 */
    struct spool spool;
};

static inline bool
draft_is_empty(const struct draft *self)
{
    return self->count == 0 && self->bytes == self->base.bytes;
}

int draft_read(const struct draft *self, void *to, size_t length, uint64_t offset);
int draft_write(struct draft *self, const void *from, size_t length, uint64_t offset);
/* Goes back to `base`. */
void draft_discard(struct draft *self);
void draft_free(struct draft *self);

#endif
