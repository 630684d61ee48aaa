/* ranges.c - see ranges.h. */
#include "remote/ranges.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif

enum {
    LULL_MS = 100,
    PAGES_IN_WRITE = 32, /* a read may have to wait for one write */
    SHARE_OF_TIME = 32
};

static bool
holds(const struct ranges *self, const struct range *range, const struct bucket_ref *ref, bool is_node)
{
    return range->first.segment == ref->segment && range->history == *self->history &&
           (range->node_count > 0) == is_node && ref->offset >= range->first.offset &&
           ref->offset + ref->bytes <= range->first.offset + range->request.length;
}

struct range *
ranges_find(struct ranges *self, const struct bucket_ref *ref, bool is_node)
{
    struct range *range =
        self->last_found && holds(self, self->last_found, ref, is_node) ? self->last_found : self->all;

    while (range && !holds(self, range, ref, is_node))
        range = range->next;
    return self->last_found = range;
}

/*
 * Memory that we never needed before is likely to be unmapped. One call maps it for less than its faults
 * would cost, and they do it if the call fails. On memory that is used again the call would only lose time.
 */
static void
map_if_new(struct ranges *self, const struct range *range)
{
    if (self->bytes <= self->peak_bytes)
        return;

    size_t lead = (uintptr_t) range->bytes % (size_t) getpagesize();

    (void) madvise(range->bytes - lead, lead + range->request.length, MADV_POPULATE_WRITE);
    self->peak_bytes = self->bytes;
}

struct range *
ranges_ask(struct ranges *self, const struct bucket_ref *first, size_t bytes)
{
    size_t header_bytes = sizeof(struct range) + bytes / self->page_bytes * sizeof(struct range_page);
    struct range *range = self->under_way < RANGES_MOST_UNDER_WAY ? malloc(header_bytes + bytes) : NULL;

    if (!range)
        return NULL;
    memset(range, 0, header_bytes);
    range->history = *self->history;
    range->first = *first;
    range->bytes = (char *) range + header_bytes;
    range->unread_bytes = bytes;
    range->asked_at = range->used_at = clock_now();
    range->next = self->all;
    bucket_ask_for_range(&self->bucket, first, bytes, range->bytes, &range->request);
    store_start(self->bucket.store, &range->request);
    self->all = self->last_found = range;
    self->bytes += bytes;
    self->under_way++;
    map_if_new(self, range);
    return range;
}

struct range *
ranges_take(struct ranges *self, struct store_request *request)
{
    struct range *range = (struct range *) request;

    self->under_way--;
    range->has_ended = true;
    range->used_at = clock_now();
    return range;
}

static bool
is_spent(const struct range *range)
{
    return range->has_ended && range->unread_bytes == 0;
}

bool
ranges_expect(struct ranges *self, const struct bucket_ref *ref)
{
    struct range *range = ranges_find(self, ref, false);

    if (range)
        range->used_at = clock_now(); /* so that others give way first */
    return range || page_cache_has(&self->disk, ref->checksum);
}

/* A range has left the processor's caches by the time it is read. A page comes back during a hash. */
static void
prefetch_page(const struct ranges *self, const struct range *range, size_t offset)
{
    for (size_t end = min_u64(offset + self->page_bytes, range->request.length); offset < end;
         offset += CACHE_LINE)
        __builtin_prefetch(range->bytes + offset, 0, 2);
}

int
ranges_read(const struct ranges *self, struct range *range, const struct bucket_ref *ref, char *page)
{
    uint32_t offset = ref->offset - range->first.offset;
    struct range_page *entry = &range->pages[offset / self->page_bytes];
    int status = store_result(&range->request);

    if (status < 0)
        return status;
    memcpy(page, range->bytes + offset, self->page_bytes);
    prefetch_page(self, range, offset + self->page_bytes);
    if ((status = bucket_check_page(range->history, ref, page, self->page_bytes)) < 0) {
        range->is_damaged = true; /* the next read asks again */
        return status;
    }
    if (!entry->is_read) {
        *entry = (struct range_page){.checksum = ref->checksum, .offset = offset, .is_read = true};
        range->unread_bytes -= min_u64(range->unread_bytes, self->page_bytes);
    }
    range->used_at = clock_now();
    return 0;
}

static bool
has_failed(const struct range *range)
{
    return range->has_ended && range->request.status < 0;
}

bool
ranges_have_failure(const struct ranges *self)
{
    const struct range *range = self->all;

    while (range && !has_failed(range))
        range = range->next;
    return range;
}

/* ---- To the disk ---- */

static bool
awaits_disk(const struct range_page *page)
{
    return page->is_read && !page->is_on_disk;
}

/* Makes one write. False if there was nothing left for it. */
static bool
write_some(struct ranges *self, struct range *range)
{
    struct range_page *first = range->pages;
    const struct range_page *end = first + range->request.length / self->page_bytes;
    uint64_t checksums[PAGES_IN_WRITE];
    uint32_t count = 0;

    while (first < end && !awaits_disk(first))
        first++;
    for (struct range_page *page = first; page < end && count < PAGES_IN_WRITE && awaits_disk(page) &&
                                          page->offset == first->offset + count * self->page_bytes;
         page++) {
        checksums[count++] = page->checksum;
        page->is_on_disk = true;
    }
    if (count > 0)
        page_cache_add(&self->disk, range->bytes + first->offset, checksums, count);
    return count > 0;
}

/* One that has given way within a lull of its request is of a scan that the disk could only slow down. */
static void
write_within_share(struct ranges *self, struct range *range)
{
    self->disk_paid_until = max_u64(self->disk_paid_until, range->asked_at + LULL_MS * NS_PER_MS);
    for (uint64_t began; (began = clock_now()) > self->disk_paid_until && write_some(self, range);)
        self->disk_paid_until += SHARE_OF_TIME * (clock_now() - began);
}

static void
drop(struct ranges *self, struct range **link)
{
    struct range *range = *link;

    *link = range->next;
    self->bytes -= range->request.length;
    free(range);
}

/* The link to the spent range that was used longest ago, or NULL. */
static struct range **
stalest_spent(struct ranges *self)
{
    struct range **stalest = NULL;

    for (struct range **link = &self->all; *link; link = &(*link)->next)
        if (is_spent(*link) && (!stalest || (*link)->used_at < (*stalest)->used_at))
            stalest = link;
    return stalest;
}

/* Writes what is due of one that has ended. All that were read ahead share one write, which sets *wrote. */
static bool
is_done_with(struct ranges *self, struct range *range, uint64_t now, bool *wrote)
{
    if (has_failed(range) || range->is_damaged || range->node_count > 0)
        return true;
    if (is_spent(range) && self->disk.slot_count == 0)
        return true;
    if (is_spent(range) && !range->run) {
        while (write_some(self, range))
            continue;
        return true;
    }
    if (*wrote || now < range->used_at + (is_spent(range) ? LULL_MS : RANGE_UNUSED_MS) * NS_PER_MS)
        return false;
    *wrote = write_some(self, range);
    return !*wrote;
}

bool
ranges_tidy(struct ranges *self)
{
    uint64_t now = clock_now();
    bool wrote = false;

    self->last_found = NULL;
    self->spent_bytes = 0;
    for (struct range **link = &self->all, *range; (range = *link);) {
        if (range->has_ended && is_done_with(self, range, now, &wrote)) {
            drop(self, link);
        } else {
            self->spent_bytes += is_spent(range) ? range->request.length : 0;
            link = &range->next;
        }
    }
    for (struct range **link; self->bytes > self->room && (link = stalest_spent(self)); drop(self, link)) {
        write_within_share(self, *link);
        self->spent_bytes -= (*link)->request.length;
    }
    return wrote;
}
