/* page_cache.c - a ring of slots in one file, and chains of them by checksum. */
#include "remote/page_cache.h"

#include "base/error.h"
#include "remote/format.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define CACHE_NAME "pinpool.remote-cache"

struct page_cache_slot {
    uint64_t checksum;
    uint32_t next; /* + 1, or 0 */
    bool is_used;
};

int
page_cache_open(struct page_cache *self, int dir_fd, uint32_t page_bytes, uint32_t pages)
{
    *self = (struct page_cache){.fd = -1, .page_bytes = page_bytes};
    if (pages == 0)
        return 0;
    self->fd = openat(dir_fd, CACHE_NAME, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (self->fd < 0 || unlinkat(dir_fd, CACHE_NAME, 0) != 0)
        return fail_errno("cannot make " CACHE_NAME);
    self->slots = calloc(pages, sizeof *self->slots);
    self->buckets = calloc(pages, sizeof *self->buckets);
    if (!self->slots || !self->buckets)
        return fail_os(ENOMEM, "cannot index remote_cache_size");
    self->slot_count = pages;
    return 0;
}

/* The link that leads to it, or the 0 at the end of its chain. */
static uint32_t *
find(const struct page_cache *self, uint64_t checksum)
{
    uint32_t *link = &self->buckets[checksum % self->slot_count];

    while (*link && self->slots[*link - 1].checksum != checksum)
        link = &self->slots[*link - 1].next;
    return link;
}

static void
forget(struct page_cache *self, struct page_cache_slot *slot)
{
    if (slot->is_used)
        *find(self, slot->checksum) = slot->next;
    slot->is_used = false;
}

bool
page_cache_has(const struct page_cache *self, uint64_t checksum)
{
    return self->slot_count && *find(self, checksum);
}

bool
page_cache_read(struct page_cache *self, uint64_t history, uint64_t checksum, char *page)
{
    if (!page_cache_has(self, checksum))
        return false;

    uint32_t slot = *find(self, checksum) - 1;

    if (pread(self->fd, page, self->page_bytes, (off_t) slot * self->page_bytes) == self->page_bytes &&
        bucket_checksum(history, page, self->page_bytes) == checksum)
        return true;
    forget(self, &self->slots[slot]);
    return false;
}

/* When the disk is full the ring ends where it has got to. */
void
page_cache_add(struct page_cache *self, const char *pages, const uint64_t *checksums, uint32_t count)
{
    for (uint32_t done = 0, run; self->slot_count && done < count; done += run) {
        uint32_t first = self->next_slot;
        size_t bytes =
            (size_t) (run = (uint32_t) min_u64(count - done, self->slot_count - first)) * self->page_bytes;
        bool is_written = pwrite(self->fd, pages + (size_t) done * self->page_bytes, bytes,
                                 (off_t) first * self->page_bytes) == (ssize_t) bytes;

        for (uint32_t i = 0; i < run; i++) {
            forget(self, &self->slots[first + i]);

            uint32_t *link = find(self, checksums[done + i]);

            if (is_written && !*link) {
                self->slots[first + i] = (struct page_cache_slot){checksums[done + i], 0, true};
                *link = first + i + 1;
            }
        }
        self->next_slot = is_written ? (first + run) % self->slot_count : 0;
    }
}
