/* evict.h - finds a buffer to reuse: one that the policy gives up, or one from a bulk scan's private ring. */
#ifndef BUFMGR_EVICT_H
#define BUFMGR_EVICT_H

#include "bufmgr/bufmgr.h"

/* The buffers that one scan has used, oldest first. It holds no claim on them. */
struct bulk_ring {
    buffer_id *buffers;
    uint32_t capacity;
    uint32_t least; /* it grows past this only while its oldest buffer is still in use */
    uint32_t oldest, count;
};

int bulk_ring_init(struct bulk_ring *ring, const struct bufmgr *self, uint32_t lookahead);
void bulk_ring_free(struct bulk_ring *ring);

/* Returns a buffer for a page of `wanted`: in no chain, and pinned by us alone. `ring` may be NULL. */
int evict_take(struct bufmgr *self, file_id wanted, struct bulk_ring *ring, bool may_wait, buffer_id *buffer);
void evict_note_spare(struct bufmgr *self, buffer_id buffer);

#endif
