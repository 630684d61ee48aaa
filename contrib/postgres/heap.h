/*
 * heap.h - reads the rows of a PostgreSQL table, through pinpool's public API.
 *
 * It judges a row by its hint bits alone, since it has no commit log, and does not decode columns.
 * Open the file with PP_POSTGRES. Such a file is read-only, so a pin is enough and no lock is taken.
 *
 *     struct heap_slot slot = {.mode = HEAP_SLOT_BORROWS};
 *
 *     heap_scan_range(file, 0, PP_END, PP_BULK, &scan);
 *     while ((status = heap_scan_next(scan, &slot)) == 1)
 *         live += slot.row.state == HEAP_LIVE;
 *     heap_scan_close(scan);
 */
#ifndef CONTRIB_POSTGRES_HEAP_H
#define CONTRIB_POSTGRES_HEAP_H

#include "pinpool.h"

enum {
    HEAP_PAGE_BYTES = 8192,
    HEAP_MAX_LINES = 291
};

enum heap_state {
    HEAP_LIVE,
    HEAP_DEAD,
    HEAP_UNDECIDED, /* the page does not say how the inserting or deleting transaction ended */
    HEAP_STATES
};

/* ---- One page ---- */

/* A row's place in its page. */
struct heap_item {
    uint16_t offset;
    uint16_t length;
    uint16_t line; /* from 1 */
    uint8_t header_length;
    uint8_t state;
};

struct heap_page {
    bool has_checksum;
    bool is_unused;
    bool is_index;
    unsigned item_count;
    struct heap_item items[HEAP_MAX_LINES];
};

/*
 * Lists the rows in any HEAP_PAGE_BYTES bytes, and reads nothing outside them. Returns NULL, or else what
 * is wrong, as a constant string, and then lists no row.
 */
const char *heap_page_read(const void *bytes, struct heap_page *page);

/* ---- Slots ---- */

struct heap_row {
    const unsigned char *data; /* the columns, as stored; NULL in an empty slot */
    pp_block block;            /* with `line`, the row's ctid */
    uint16_t line;
    uint16_t length;       /* of `data` */
    uint8_t header_length; /* the row's header and null bitmap lie just before `data` */
    uint8_t state;         /* an enum heap_state */
};

enum heap_slot_mode {
    /* Has its own pin. The row lasts until the slot is filled again or cleared, even past the scan's end. */
    HEAP_SLOT_PINS,
    /*
     * Uses the scan's pin. The scan clears the slot before it leaves the page, closes, or lends to another
     * slot, so the slot must not move or vanish while it is full. With PINPOOL_DEBUG, reading a borrowed
     * row after the scan has left its page raises SIGSEGV.
     */
    HEAP_SLOT_BORROWS
};

/* Set `mode` and zero the rest. */
struct heap_slot {
    enum heap_slot_mode mode;
    struct heap_row row;

    pp_page pin;              /* private */
    struct heap_scan *lender; /* private */
};

void heap_slot_clear(struct heap_slot *slot);

/* ---- Scans. Calls return a negative errno on failure ---- */

struct heap_scan;

/* As pp_stream_range and pp_stream_open. `flags` is 0 or PP_BULK. */
int heap_scan_range(pp_file *file, pp_block first, pp_block count, unsigned flags, struct heap_scan **scan);
int heap_scan_open(pp_file *file, pp_next_fn *next, void *arg, unsigned flags, struct heap_scan **scan);

/*
 * 1: the slot holds the next row, in whatever state. Otherwise the slot is empty, and 0 is the end.
 * -EBADMSG is a bad page, which gives no rows; the next call goes on after it. Other failures are as for
 * pp_stream_next.
 */
int heap_scan_next(struct heap_scan *scan, struct heap_slot *slot);

/* Just after heap_scan_next has failed: why, and at which block. */
const char *heap_scan_error(const struct heap_scan *scan, pp_block *block);

/* Starts again, as pp_stream_reset. */
int heap_scan_reset(struct heap_scan *scan);
int heap_scan_close(struct heap_scan *scan);

#endif
