/*
 * ranges.h - parts of a bucket's segments in a follower's memory, from their request to the local disk.
 *
 * Only pages that have been read, and so checked, go to the disk, and only after their readers have them. A
 * range is spent when no more of its pages are to be read. One that was read ahead then waits for a lull. If
 * a long scan needs its memory first, as much of it is written as a small share of the time allows:
 * everything on a slow link, and on a fast one too little to slow it down.
 */
#ifndef REMOTE_RANGES_H
#define REMOTE_RANGES_H

#include "remote/bucket.h"
#include "remote/page_cache.h"

enum {
    RANGES_MOST_UNDER_WAY = 64,
    RANGE_MOST_NODES = 64,
    RANGE_UNUSED_MS = 5000 /* after which nobody is taken to want it */
};

/* Nodes, or pages, that lie close together in a segment. */
struct range {
    struct store_request request; /* first */
    uint64_t history;
    struct bucket_ref first;
    char *bytes;
    uint64_t asked_at, used_at;
    bool has_ended, is_damaged;
    struct range *next;

    /* The asker's, who takes out of unread_bytes whatever will not be read. */
    size_t unread_bytes;
    uint64_t run, end_block; /* if it was read ahead: for which run, and up to where. Otherwise 0. */
    size_t node_count;       /* 0 if it is of pages */
    struct bucket_ref nodes[RANGE_MOST_NODES];

    /* Nodes may lie between pages, so each is at its offset over the page size, rounded down. */
    struct range_page {
        uint64_t checksum;
        uint32_t offset;
        bool is_read, is_on_disk;
    } pages[];
};

struct ranges {
    struct bucket bucket;
    const uint64_t *history; /* that is shown. A new one numbers its segments afresh. */
    struct page_cache disk;
    uint32_t page_bytes;
    uint64_t room; /* spent ranges give way while all together are larger */

    struct range *all, *last_found;
    uint32_t under_way;
    uint64_t bytes, spent_bytes; /* the latter as of the last tidying */
    uint64_t peak_bytes;
    uint64_t disk_paid_until; /* writes of ranges that gave way have used up their share of this time */
};

/* One that holds it, or will. */
struct range *ranges_find(struct ranges *self, const struct bucket_ref *ref, bool is_node);
/* NULL if it has to wait for others to end. */
struct range *ranges_ask(struct ranges *self, const struct bucket_ref *first, size_t bytes);
/* For a request that has ended. */
struct range *ranges_take(struct ranges *self, struct store_request *request);

/* Is that page here, on its way, or on the disk? It will be read soon. */
bool ranges_expect(struct ranges *self, const struct bucket_ref *ref);
/* Copies and checks a page of a range that has ended. */
int ranges_read(const struct ranges *self, struct range *range, const struct bucket_ref *ref, char *page);

bool ranges_have_failure(const struct ranges *self);
/* Writes pages to the disk, and frees ranges: those that failed too. True if there is more to write now. */
bool ranges_tidy(struct ranges *self);

#endif
