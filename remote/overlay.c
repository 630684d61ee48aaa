/*
 * overlay.c - see overlay.h.
 *
 * Links are numbered in the order of their records. A cut does not visit the pages that it takes away.
 * Instead each write is clipped, as it is applied, to the least size that its file has had since.
 */
#include "remote/overlay.h"

#include "base/error.h"
#include "storage/page_check.h"

#include <stdlib.h>
#include <string.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

enum {
    FIRST_CAPACITY = 256
};

struct overlay_link {
    const struct bucket_record *record; /* its payload follows it */
    uint32_t other; /* the page's next write; or the last cut before this one that is lower */
};

void
overlay_clear(struct overlay *self)
{
    free(self->cells);
    free(self->links);
    *self = (struct overlay){.page_bytes = self->page_bytes};
}

/* Its cell, or the empty one where that would be. */
static struct overlay_cell *
probe(const struct overlay *self, struct overlay_key key)
{
    for (size_t at = (key.file * GOLDEN_RATIO + key.block) * GOLDEN_RATIO >> 32;; at++) {
        struct overlay_cell *cell = &self->cells[at & (self->cell_count - 1)];

        if (!cell->key.file || (cell->key.file == key.file && cell->key.block == key.block))
            return cell;
    }
}

static struct overlay_cell
find(const struct overlay *self, uint64_t file, uint64_t block)
{
    return self->cells ? *probe(self, (struct overlay_key){file, block}) : (struct overlay_cell){0};
}

static bool
make_room(struct overlay *self)
{
    if (self->link_count + 1 >= self->link_capacity) {
        uint32_t capacity = (uint32_t) max_u64(2 * (uint64_t) self->link_capacity, FIRST_CAPACITY);
        struct overlay_link *links = capacity ? reallocarray(self->links, capacity, sizeof *links) : NULL;

        if (!links)
            return false;
        self->links = links;
        self->link_capacity = capacity;
    }
    if (2 * self->cells_used < self->cell_count)
        return true;

    struct overlay grown = {.cell_count = max_u64(2 * self->cell_count, FIRST_CAPACITY)};

    if (!(grown.cells = calloc(grown.cell_count, sizeof *grown.cells)))
        return false;
    for (size_t i = 0; i < self->cell_count; i++)
        if (self->cells[i].key.file)
            *probe(&grown, self->cells[i].key) = self->cells[i];
    free(self->cells);
    self->cells = grown.cells;
    self->cell_count = grown.cell_count;
    return true;
}

static struct overlay_cell *
enter(struct overlay *self, uint64_t file, uint64_t block)
{
    struct overlay_cell *cell = probe(self, (struct overlay_key){file, block});

    self->cells_used += !cell->key.file;
    cell->key = (struct overlay_key){file, block};
    return cell;
}

static uint64_t
size_after_cut(const struct overlay *self, uint32_t link)
{
    const struct bucket_record *record = self->links[link].record;

    return record->kind == BUCKET_FILE ? 0 : record->value;
}

int
overlay_add(struct overlay *self, const struct bucket_entry *entry)
{
    const struct bucket_record *record = (const struct bucket_record *) entry->bytes - 1;

    if (record->kind < BUCKET_WRITE || record->kind > BUCKET_FILE || !record->file)
        return 0;
    if (!make_room(self))
        return fail_os(ENOMEM, "cannot keep the bucket's log");

    struct overlay_cell *file = enter(self, record->file, OVERLAY_FILE);

    /* A write that crosses a page is of a file with larger pages, which nobody here can open. */
    if (record->kind == BUCKET_GROW || (record->kind == BUCKET_WRITE &&
                                        record->value % self->page_bytes + record->length > self->page_bytes))
        return 0;

    uint32_t link = ++self->link_count;

    self->links[link] = (struct overlay_link){record, 0};
    if (record->kind == BUCKET_WRITE) {
        struct overlay_cell *page = enter(self, record->file, record->value / self->page_bytes);

        *(page->first && record->length < self->page_bytes ? &self->links[page->last].other : &page->first) =
            link;
        page->last = link;
        return 0;
    }
    while (file->last && size_after_cut(self, file->last) >= size_after_cut(self, link))
        file->last = self->links[file->last].other;
    self->links[link].other = file->last;
    file->last = link;
    file->first = record->kind == BUCKET_FILE ? link : file->first;
    return 0;
}

bool
overlay_changes(const struct overlay *self, uint64_t file)
{
    return find(self, file, OVERLAY_FILE).key.file;
}

bool
overlay_replaces(const struct overlay *self, uint64_t file)
{
    return find(self, file, OVERLAY_FILE).first;
}

static uint64_t
least_bytes_since(const struct overlay *self, uint32_t last_cut, uint32_t link)
{
    uint64_t bytes = UINT64_MAX;

    for (uint32_t cut = last_cut; cut > link; cut = self->links[cut].other)
        bytes = size_after_cut(self, cut);
    return bytes;
}

uint64_t
overlay_least_bytes(const struct overlay *self, uint64_t file)
{
    return least_bytes_since(self, find(self, file, OVERLAY_FILE).last, 0);
}

bool
overlay_covers(const struct overlay *self, struct overlay_key page)
{
    uint32_t first = find(self, page.file, page.block).first;

    return first && self->links[first].record->length == self->page_bytes &&
           first > find(self, page.file, OVERLAY_FILE).first;
}

void
overlay_apply(const struct overlay *self, struct overlay_key page, uint64_t cut, bool has_checksum,
              char *bytes)
{
    uint64_t start = page.block * self->page_bytes;
    size_t kept = min_u64(max_u64(cut, start) - start, self->page_bytes);
    uint32_t link = find(self, page.file, page.block).first;
    uint32_t last_cut = link ? find(self, page.file, OVERLAY_FILE).last : 0;
    bool is_written = false;

    memset(bytes + kept, 0, self->page_bytes - kept);
    for (; link; link = self->links[link].other) {
        const struct bucket_record *write = self->links[link].record;
        uint64_t end = min_u64(write->value + write->length, least_bytes_since(self, last_cut, link));

        if (end > write->value) {
            memcpy(bytes + (write->value - start), write + 1, end - write->value);
            is_written = true;
        }
    }
    if (is_written && has_checksum)
        page_seal(bytes, self->page_bytes, page.block);
}
