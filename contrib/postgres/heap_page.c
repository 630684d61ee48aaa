/* heap_page.c - finds and judges the rows of one page. No offset is followed before it is checked. */
#include "heap.h"

#include <string.h>

struct page_header {
    uint32_t log_position[2];
    uint16_t checksum;
    uint16_t flags;
    uint16_t lines_end;
    uint16_t rows_start;
    uint16_t rows_end; /* only an index keeps something after it */
    uint16_t size_and_version;
    uint32_t oldest_prunable;
};

struct line_pointer {
    unsigned offset : 15; /* for a redirect, another line */
    unsigned kind : 2;
    unsigned length : 15;
};

enum line_kind {
    LINE_UNUSED,
    LINE_ROW,
    LINE_REDIRECT,
    LINE_PRUNED
};

struct row_header {
    uint32_t inserter;
    uint32_t deleter;
    uint32_t command;
    uint16_t newer_version[3];
    uint16_t columns;
    uint16_t hints;
    uint8_t length;
};

enum {
    PAGE_ALL_VISIBLE = 0x0004,

    HINT_KEY_SHARE_LOCK = 0x0010,
    HINT_EXCLUSIVE_LOCK = 0x0040,
    HINT_LOCK_ONLY = 0x0080,
    HINT_INSERTER_COMMITTED = 0x0100,
    HINT_INSERTER_ABORTED = 0x0200, /* with the one above: frozen */
    HINT_DELETER_COMMITTED = 0x0400,
    HINT_NO_DELETER = 0x0800,
    HINT_DELETER_IS_GROUP = 0x1000,

    NO_TRANSACTION = 0,
    FIRST_ORDINARY_TRANSACTION = 3, /* the two before it count as committed */

    ROW_ALIGNMENT = 8
};

/* A row lock is stored in the deleter's field too. */
static bool
may_be_deleted(const struct row_header *row)
{
    unsigned lock = row->hints & (HINT_DELETER_IS_GROUP | HINT_EXCLUSIVE_LOCK | HINT_KEY_SHARE_LOCK);

    return !(row->hints & (HINT_NO_DELETER | HINT_LOCK_ONLY)) && lock != HINT_EXCLUSIVE_LOCK &&
           row->deleter != NO_TRANSACTION;
}

static enum heap_state
judge_insertion(const struct row_header *row)
{
    if (row->hints & HINT_INSERTER_COMMITTED)
        return HEAP_LIVE;
    if (row->hints & HINT_INSERTER_ABORTED || row->inserter == NO_TRANSACTION)
        return HEAP_DEAD;
    return row->inserter < FIRST_ORDINARY_TRANSACTION ? HEAP_LIVE : HEAP_UNDECIDED;
}

static enum heap_state
judge(const unsigned char *bytes)
{
    struct row_header row;

    memcpy(&row, bytes, sizeof row);

    enum heap_state inserted = judge_insertion(&row);

    if (inserted == HEAP_DEAD || !may_be_deleted(&row))
        return inserted;
    if ((row.hints & (HINT_DELETER_COMMITTED | HINT_DELETER_IS_GROUP)) == HINT_DELETER_COMMITTED)
        return HEAP_DEAD;
    return HEAP_UNDECIDED;
}

static bool
is_sound_without_row(struct line_pointer pointer, unsigned line_count)
{
    return pointer.length == 0 &&
           (pointer.kind != LINE_REDIRECT || (pointer.offset >= 1 && pointer.offset <= line_count));
}

static const char *
list_rows(const unsigned char *bytes, struct page_header header, struct heap_page *page)
{
    unsigned line_count = (header.lines_end - sizeof header) / sizeof(struct line_pointer);
    struct heap_item *item = page->items;

    for (unsigned line = 1; line <= line_count; line++) {
        struct line_pointer pointer;

        memcpy(&pointer, bytes + sizeof header + (line - 1) * sizeof pointer, sizeof pointer);
        if (pointer.kind != LINE_ROW) {
            if (!is_sound_without_row(pointer, line_count))
                return "a line pointer without a row is damaged";
            continue;
        }

        unsigned offset = pointer.offset;
        unsigned length = pointer.length;

        if (offset < header.rows_start || offset % ROW_ALIGNMENT != 0 || length < sizeof(struct row_header) ||
            offset + length > HEAP_PAGE_BYTES)
            return "a line pointer does not point at a row";

        unsigned header_length = bytes[offset + offsetof(struct row_header, length)];

        if (header_length < sizeof(struct row_header) || header_length > length)
            return "a row's header has an impossible length";

        item->offset = (uint16_t) offset;
        item->length = (uint16_t) length;
        item->line = (uint16_t) line;
        item->header_length = (uint8_t) header_length;
        item->state = (uint8_t) (header.flags & PAGE_ALL_VISIBLE ? HEAP_LIVE : judge(bytes + offset));
        item++;
    }
    page->item_count = (unsigned) (item - page->items);
    return NULL;
}

const char *
heap_page_read(const void *bytes, struct heap_page *page)
{
    struct page_header header;

    memcpy(&header, bytes, sizeof header);
    page->has_checksum = header.checksum != 0;
    page->is_unused = header.rows_start == 0;
    page->is_index = !page->is_unused && header.rows_end < HEAP_PAGE_BYTES;
    page->item_count = 0;
    if (page->is_unused || page->is_index)
        return NULL;

    if (header.lines_end < sizeof header || header.lines_end % sizeof(struct line_pointer) != 0 ||
        header.lines_end > sizeof header + HEAP_MAX_LINES * sizeof(struct line_pointer) ||
        header.lines_end > header.rows_start || header.rows_start > HEAP_PAGE_BYTES ||
        header.rows_end > HEAP_PAGE_BYTES)
        return "the header has impossible offsets for a table";
    return list_rows(bytes, header, page);
}
