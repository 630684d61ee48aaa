/*
 * layout.h - cuts the segment into regions. Each layer asks for its own, in a fixed order, once with no
 * base to learn the size and again in each process that maps it. All-zero is a legal state for a region.
 */
#ifndef SHMEM_LAYOUT_H
#define SHMEM_LAYOUT_H

#include "shmem/atomic.h"

#include <stddef.h>

struct layout {
    char *base; /* NULL while sizing */
    uint64_t bytes;
    uint64_t fingerprint; /* of every region's shape; differs between builds that disagree on one */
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

    layout->bytes = offset + count * each_bytes;
    layout->fingerprint = (layout->fingerprint * 1000003 + each_bytes) * 1000003 + count;
    return layout->base ? layout->base + offset : NULL;
}

static inline void *
layout_region(struct layout *layout, uint64_t count, size_t each_bytes)
{
    return layout_aligned(layout, count, each_bytes, CACHE_LINE);
}

#endif
