/*
 * extent.h - how many buffers the pool has, while that can change.
 *
 * Buffers are numbered up to the pool's capacity, which is max_shared_buffers, so nothing ever moves and a
 * hit need not know the size. Each figure below is at most the next. At rest the first three are equal.
 *
 * X1: no buffer from `span` on holds a page, has I/O, or is handed out.
 *
 * To grow, the launcher allocates the memory and raises the figures, last first. To shrink:
 *
 *  1. It lowers `size`. Misses now leave the buffers above that alone, unless all the others are pinned or
 *     cannot be written. So a shrink that is held up makes no call fail for want of a buffer.
 *  2. The background writer empties those buffers (vacate.h).
 *  3. The launcher lowers `limit`, and then looks at each of them once more. A backend that takes a buffer
 *     reads `limit` under the buffer's header lock, so one of the two sees the other. If a buffer is in use
 *     again, `limit` goes back up, and the shrink to step 2.
 *  4. It lowers `span`, and frees the pages.
 *
 * Until step 4 a shrink is undone by raising `size` again. Only the launcher knows how far it has got, so no
 * other process's death sets it back, and every figure is true of a pool whose launcher has died.
 */
#ifndef BUFMGR_EXTENT_H
#define BUFMGR_EXTENT_H

#include "bufmgr/descriptor.h"

struct extent {
    /* The launcher's. */
    AO_t size;  /* what the hands go round, and what every quota is a share of */
    AO_t limit; /* of the buffers that may be handed out */
    AO_t span;  /* of those that may hold a page: a search of the pool ends here */
    /* The greatest span so far. Descriptors are never freed, since chains and views may still lead to them.
     */
    AO_t described;

    /* See vacate.h. The launcher raises the first, and the background writer does the rest. */
    alignas(CACHE_LINE) AO_t wanted_patience_ms;
    AO_t held_buffer;
};

#endif
