/*
 * layout.h - cuts the segment into regions. Each layer asks for its own, in a fixed order, once with no
 * base to learn the size and again in each process that maps it. All-zero is a legal state for a region.
 */
#ifndef SHMEM_LAYOUT_H
#define SHMEM_LAYOUT_H

#include "shmem/atomic.h"

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>

/* A region, or rows of one, with room for max_shared_buffers and memory only for the first: see backing.h. */
struct growth {
    uint64_t offset;
    uint64_t room_bytes;   /* at the start of each row, which is where the buffers' parts lie */
    uint32_t step_buffers; /* so many buffers ... */
    uint64_t step_bytes;   /* ... need so much more of each row */
    uint32_t rows;
    uint64_t row_bytes;
    bool is_hot;      /* hits go all over it, so it should have huge pages */
    bool holds_pages; /* the one region whose memory a shrink gives back */
};

enum {
    MOST_GROWTHS = 5
};

struct layout {
    char *base; /* NULL while sizing */
    uint64_t bytes;
    uint64_t fingerprint; /* of every region's shape; differs between builds that disagree on one */
    uint64_t last_offset; /* of the latest region */
    uint32_t growth_count;
    struct growth growths[MOST_GROWTHS];
};

static inline uint64_t
min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t
max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t
divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline uint64_t
round_up(uint64_t value, uint64_t unit)
{
    return divide_up(value, unit) * unit;
}

static inline void *
layout_aligned(struct layout *layout, uint64_t count, size_t each_bytes, size_t alignment)
{
    uint64_t offset = round_up(layout->bytes, alignment);

    layout->last_offset = offset;
    layout->bytes = offset + count * each_bytes;
    layout->fingerprint = (layout->fingerprint * 1000003 + each_bytes) * 1000003 + count;
    return layout->base ? layout->base + offset : NULL;
}

static inline void *
layout_region(struct layout *layout, uint64_t count, size_t each_bytes)
{
    return layout_aligned(layout, count, each_bytes, CACHE_LINE);
}

/* Says that the latest region grows in that way. */
static inline void
layout_growth(struct layout *layout, struct growth growth)
{
    assert(layout->growth_count < MOST_GROWTHS);
    growth.offset = layout->last_offset;
    layout->growths[layout->growth_count++] = growth;
}

/* Gives the latest region, which grows, the room up to a multiple of `alignment` too. */
static inline void
layout_pad_growth(struct layout *layout, uint64_t alignment)
{
    layout->bytes = round_up(layout->bytes, alignment);
    layout->growths[layout->growth_count - 1].room_bytes = layout->bytes - layout->last_offset;
}

/* Leaves a gap that never has memory. */
static inline void
layout_skip_to(struct layout *layout, uint64_t alignment)
{
    layout_region(layout, 0, 0);
    layout_growth(layout, (struct growth){.step_buffers = 1, .rows = 1});
    layout_pad_growth(layout, alignment);
}

#endif
