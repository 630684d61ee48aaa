/* draft.c - see draft.h. */
#include "contrib/sqlite/logged/draft.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 32
};

static int
check_spool(const struct draft *self, int status)
{
    return status < 0
               ? attachment_fail(&self->store->attachment, -status, "cannot keep a transaction's pages")
               : 0;
}

/* The bucket that has the page, or the free one in which it belongs. */
static uint32_t *
bucket_of(const struct draft *self, uint32_t page)
{
    uint64_t mask = 2 * (uint64_t) self->capacity - 1;
    uint64_t at = page * UINT64_C(0x9e3779b97f4a7c15) >> 32;

    while (self->buckets[at & mask] && self->pages[self->buckets[at & mask] - 1] != page)
        at++;
    return &self->buckets[at & mask];
}

static int
grow(struct draft *self)
{
    size_t capacity = self->capacity ? 2 * (size_t) self->capacity : FIRST_CAPACITY;
    uint32_t *pages = calloc(3 * capacity, sizeof *pages);

    if (!pages)
        return -ENOMEM;
    if (self->count > 0)
        memcpy(pages, self->pages, self->count * sizeof *pages);
    free(self->pages);
    self->pages = pages;
    self->buckets = pages + capacity;
    self->capacity = (uint32_t) capacity;
    for (uint32_t i = 0; i < self->count; i++)
        *bucket_of(self, pages[i]) = i + 1;
    return 0;
}

static size_t
length_in_page(const struct draft *self, size_t length, uint64_t offset)
{
    size_t left = self->page_bytes - offset % self->page_bytes;

    return length < left ? length : left;
}

static uint64_t
place_in_spool(const struct draft *self, uint32_t bucket, uint64_t offset)
{
    return (uint64_t) (bucket - 1) * self->page_bytes + offset % self->page_bytes;
}

int
draft_read(const struct draft *self, void *to, size_t length, uint64_t offset)
{
    struct store *store = self->store;
    int status = 0;

    if (self->count == 0)
        return store_read(store, store->database, to, length, offset);
    for (size_t done = 0, part; status == 0 && done < length; done += part, offset += part) {
        uint32_t bucket = *bucket_of(self, (uint32_t) (offset / self->page_bytes));
        char *into = (char *) to + done;

        part = length_in_page(self, length - done, offset);
        status = bucket ? check_spool(self, spool_read(&self->spool, into, part,
                                                       place_in_spool(self, bucket, offset)))
                        : store_read(store, store->database, into, part, offset);
    }
    return status;
}

static int
write_in_page(struct draft *self, const void *from, size_t length, uint64_t offset)
{
    struct store *store = self->store;
    uint32_t page = (uint32_t) (offset / self->page_bytes);
    int status = self->count < self->capacity ? 0 : check_spool(self, grow(self));

    if (status < 0)
        return status;

    uint32_t *bucket = bucket_of(self, page);

    if (*bucket)
        return check_spool(self,
                           spool_write(&self->spool, from, length, place_in_spool(self, *bucket, offset)));
    if (length < self->page_bytes) {
        status = store_read(store, store->database, store->page, self->page_bytes,
                            (uint64_t) page * self->page_bytes);
        memcpy(store->page + offset % self->page_bytes, from, length);
        from = store->page;
    }
    if (status == 0)
        status = check_spool(self, spool_write(&self->spool, from, self->page_bytes,
                                               place_in_spool(self, self->count + 1, 0)));
    if (status == 0) {
        self->pages[self->count++] = page;
        *bucket = self->count;
    }
    return status;
}

int
draft_write(struct draft *self, const void *from, size_t length, uint64_t offset)
{
    int status = 0;

    if (self->count == 0)
        self->page_bytes = is_page_size(length) ? (uint32_t) length : SMALLEST_PAGE_BYTES;
    for (size_t done = 0, part; status == 0 && done < length; done += part) {
        part = length_in_page(self, length - done, offset + done);
        status = write_in_page(self, (const char *) from + done, part, offset + done);
    }
    if (status == 0 && offset + length > self->bytes)
        self->bytes = offset + length;
    return status;
}

static void
free_index(struct draft *self)
{
    free(self->pages);
    self->pages = self->buckets = NULL;
    self->capacity = 0;
}

void
draft_discard(struct draft *self)
{
    if (self->capacity > FIRST_CAPACITY)
        free_index(self);
    else if (self->count > 0)
        memset(self->buckets, 0, 2 * sizeof *self->buckets * self->capacity);
    self->count = 0;
    self->bytes = self->base.bytes;
    spool_clear(&self->spool);
}

void
draft_free(struct draft *self)
{
    free_index(self);
    spool_free(&self->spool);
}
