/*
 * backing.h - which parts of the segment have memory.
 *
 * The segment has addresses for max_shared_buffers. A region that grows with the pool (layout.h) has memory
 * for the first so many buffers, and then a gap that nobody touches. All that is not in a gap is allocated
 * before it is used, since a page fault that finds no memory has only SIGBUS to say so. Allocations may
 * overlap: when an fallocate() fails, Linux takes back only the pages which that very call has added.
 */
#ifndef SHMEM_BACKING_H
#define SHMEM_BACKING_H

#include "shmem/layout.h"
#include "shmem/settings.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

struct backing {
    const struct layout *layout;
    int fd;
    enum huge_pages huge_pages; /* the setting */
    bool got_huge_pages;        /* so far. Once the kernel has refused one, we ask for no more. */
};

/* So many buffers have their pages, and so many the rest of what a buffer needs. */
struct backed {
    uint32_t pages, bookkeeping;
};

/* The memory that the segment then takes. Needs no `fd`. */
uint64_t backing_bytes(const struct backing *self, struct backed backed);

/* For a new segment. */
int backing_allocate(struct backing *self, uint32_t buffers);
/* What is there already keeps its bytes. After a failure, some of the rest may be allocated. */
int backing_extend(struct backing *self, struct backed from, uint32_t buffers);

/* Frees the pages of the buffers from `first` up to `end`, unless they share a huge page with the first
 * `kept`. */
int backing_release(const struct backing *self, uint32_t kept, uint32_t first, uint32_t end);

#endif
