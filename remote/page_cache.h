/*
 * page_cache.h - pages from a bucket, on the local disk. The oldest go first.
 *
 * A page is known by its checksum, so it outlasts a new base, and cannot be stale. The file has no name: it
 * ends with its process, and no crash leaves anything to tidy up. A failure only makes a page absent.
 */
#ifndef REMOTE_PAGE_CACHE_H
#define REMOTE_PAGE_CACHE_H

#include <stdbool.h>
#include <stdint.h>

struct page_cache {
    int fd;
    uint32_t page_bytes;
    uint32_t slot_count; /* 0: it keeps nothing */
    uint32_t next_slot;
    struct page_cache_slot *slots;
    uint32_t *buckets; /* slot + 1, or 0. As many as there are slots. */
};

/* After a failure it can be used, and keeps nothing. */
int page_cache_open(struct page_cache *self, int dir_fd, uint32_t page_bytes, uint32_t pages);

bool page_cache_has(const struct page_cache *self, uint64_t checksum);
/* False if it is not there, or is damaged. `page` may then have been written. */
bool page_cache_read(struct page_cache *self, uint64_t history, uint64_t checksum, char *page);
/* The pages lie side by side. */
void page_cache_add(struct page_cache *self, const char *pages, const uint64_t *checksums, uint32_t count);

#endif
