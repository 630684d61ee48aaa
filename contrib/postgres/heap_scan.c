/*
 * heap_scan.c - rows from a read stream, into slots.
 * Invariant: a full slot's page is pinned, by the slot or by its lender.
 */
#include "heap.h"
#include "heap_loan.h"

#include <errno.h>
#include <stdlib.h>

struct heap_scan {
    pp_stream *stream;
    pp_page pin;
    unsigned next_item;
    struct heap_page page;

    struct heap_slot *borrower;
    const unsigned char *lent_bytes; /* NULL until a row of this page is borrowed */
    struct heap_loan loan;

    const char *problem; /* NULL if the last failure was the pool's */
    pp_block failed_block;
};

void
heap_slot_clear(struct heap_slot *slot)
{
    if (slot->lender)
        slot->lender->borrower = NULL;
    slot->lender = NULL;
    if (slot->pin.data)
        (void) pp_release(&slot->pin);
    slot->row = (struct heap_row){0};
}

/* Takes over the stream. */
static int
scan_from_stream(pp_stream *stream, struct heap_scan **scan)
{
    *scan = calloc(1, sizeof **scan);
    if (!*scan) {
        (void) pp_stream_close(stream);
        return -ENOMEM;
    }
    (*scan)->stream = stream;
    return 0;
}

int
heap_scan_range(pp_file *file, pp_block first, pp_block count, unsigned flags, struct heap_scan **scan)
{
    pp_stream *stream;
    int status = pp_stream_range(file, first, count, flags, &stream);

    *scan = NULL;
    return status < 0 ? status : scan_from_stream(stream, scan);
}

int
heap_scan_open(pp_file *file, pp_next_fn *next, void *arg, unsigned flags, struct heap_scan **scan)
{
    pp_stream *stream;
    int status = pp_stream_open(file, next, arg, 0, flags, &stream);

    *scan = NULL;
    return status < 0 ? status : scan_from_stream(stream, scan);
}

static void
leave_page(struct heap_scan *scan)
{
    if (scan->borrower)
        heap_slot_clear(scan->borrower);
    if (scan->lent_bytes)
        heap_loan_end(&scan->loan);
    scan->lent_bytes = NULL;
    scan->next_item = scan->page.item_count = 0;
    (void) pp_release(&scan->pin);
}

static int
fail_at_page(struct heap_scan *scan, int status, const char *problem)
{
    scan->problem = problem;
    scan->failed_block = scan->pin.block;
    return status;
}

/* 1: the scan is on a page with a row still to give. */
static int
find_row(struct heap_scan *scan)
{
    while (scan->next_item == scan->page.item_count) {
        leave_page(scan);

        int status = pp_stream_next(scan->stream, &scan->pin, NULL);

        if (status <= 0)
            return status == 0 ? 0 : fail_at_page(scan, status, NULL);

        const char *problem = heap_page_read(scan->pin.data, &scan->page);

        if (problem)
            return fail_at_page(scan, -EBADMSG, problem);
    }
    return 1;
}

/* Gives an empty slot a hold on the scan's page. */
static int
share_page(struct heap_scan *scan, struct heap_slot *slot)
{
    if (slot->mode == HEAP_SLOT_PINS) {
        int status = pp_retain(&scan->pin, &slot->pin);

        return status < 0 ? fail_at_page(scan, status, NULL) : 0;
    }

    if (!scan->lent_bytes) {
        int status = heap_loan_begin(&scan->loan, scan->pin.data, &scan->lent_bytes);

        if (status < 0)
            return fail_at_page(scan, status, "no memory for a debug copy of the page");
    }
    if (scan->borrower)
        heap_slot_clear(scan->borrower);
    scan->borrower = slot;
    slot->lender = scan;
    return 0;
}

static int
fill_slot(struct heap_scan *scan, struct heap_slot *slot)
{
    const unsigned char *bytes = slot->lender ? scan->lent_bytes : slot->pin.data;
    struct heap_item item = scan->page.items[scan->next_item++];

    slot->row.data = bytes + item.offset + item.header_length;
    slot->row.block = scan->pin.block;
    slot->row.line = item.line;
    slot->row.length = (uint16_t) (item.length - item.header_length);
    slot->row.header_length = item.header_length;
    slot->row.state = item.state;
    return 1;
}

/* Runs once a page. Kept out of line, so that the path that runs once a row saves no registers. */
static __attribute__((noinline)) int
move_and_fill_slot(struct heap_scan *scan, struct heap_slot *slot)
{
    heap_slot_clear(slot);

    int status = find_row(scan);

    if (status <= 0)
        return status;
    status = share_page(scan, slot);
    return status < 0 ? status : fill_slot(scan, slot);
}

int
heap_scan_next(struct heap_scan *scan, struct heap_slot *slot)
{
    if (scan->next_item < scan->page.item_count && (slot->lender == scan || slot->pin.data == scan->pin.data))
        return fill_slot(scan, slot);
    return move_and_fill_slot(scan, slot);
}

const char *
heap_scan_error(const struct heap_scan *scan, pp_block *block)
{
    *block = scan->failed_block;
    return scan->problem ? scan->problem : pp_errmsg();
}

int
heap_scan_reset(struct heap_scan *scan)
{
    leave_page(scan);
    return pp_stream_reset(scan->stream);
}

int
heap_scan_close(struct heap_scan *scan)
{
    leave_page(scan);

    int status = pp_stream_close(scan->stream);

    heap_loan_free(&scan->loan);
    free(scan);
    return status;
}
