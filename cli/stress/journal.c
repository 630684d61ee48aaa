/* journal.c - replays the journals' receipts, to learn which version each page must have. */
#include "cli/stress/stress.h"

#include <inttypes.h>
#include <stdlib.h>

#include <xxhash.h>

size_t
receipt_bytes(uint32_t count)
{
    return offsetof(struct receipt, pages) + count * sizeof(struct receipt_page);
}

uint64_t
receipt_seal(const struct receipt *receipt)
{
    size_t skipped = sizeof receipt->seal;

    return XXH3_64bits((const char *) receipt + skipped, receipt_bytes(receipt->count) - skipped);
}

/* Every receipt, as it lies in the journals' bytes. */
struct pile {
    const struct receipt **receipts;
    size_t count;
};

static void
pile_add(struct stress *stress, struct pile *pile, const char *path, const struct journal_copy *copy)
{
    for (size_t offset = 0; offset < copy->length;) {
        const struct receipt *receipt = (const struct receipt *) (copy->bytes + offset);
        size_t left = copy->length - offset;

        if (left < receipt_bytes(0) || left < receipt_bytes(receipt->count) ||
            receipt->seal != receipt_seal(receipt)) {
            stress_problem(stress, "on disk: %s has no whole receipt at offset %zu of %zu", path, offset,
                           copy->length);
            return;
        }
        if (receipt->is_rolled_back)
            stress_problem(stress, "on disk: %s has transaction %" PRIu64 ", which was rolled back", path,
                           receipt->ticket);
        pile->receipts[pile->count++] = receipt;
        offset += receipt_bytes(receipt->count);
    }
}

static int
compare_tickets(const void *left, const void *right)
{
    uint64_t a = (*(const struct receipt *const *) left)->ticket;
    uint64_t b = (*(const struct receipt *const *) right)->ticket;

    return (a > b) - (a < b);
}

/* The step of a new page from version 0 to 1 is no transaction, and has no receipt. */
static void
replay(struct stress *stress, const struct receipt *receipt)
{
    for (const struct receipt_page *page = receipt->pages; page < receipt->pages + receipt->count; page++) {
        struct ledger_entry *entry = ledger_entry(stress->board, (struct place){page->file, page->block});

        if (page->version != (entry->replayed ? entry->replayed : 1))
            stress_problem(stress,
                           "not serializable: transaction %" PRIu64 " saw version %" PRIu64
                           " of %s, block %" PRIu32 ", and those before it left version %" PRIu64,
                           receipt->ticket, page->version, stress->board->files[page->file].path, page->block,
                           entry->replayed);
        entry->replayed = page->version + page->is_edited;
    }
}

/* What was seen in the pool still counts, unless the pool crashed. */
static void
narrow_ledger(struct ledger_entry *entry, bool has_crashed)
{
    if (has_crashed || entry->lowest < entry->replayed)
        entry->lowest = entry->replayed;
    entry->highest = entry->replayed ? entry->replayed : entry->highest > 0;
}

void
journals_replay(struct stress *stress, const struct journal_copy copies[JOURNALS], struct horizon *implied)
{
    struct board *board = stress->board;
    size_t most = 1;

    for (int i = 0; i < JOURNALS; i++)
        most += copies[i].length / receipt_bytes(0);

    struct pile pile = {.receipts = (const struct receipt **) calloc(most, sizeof(const struct receipt *))};

    if (!pile.receipts) {
        stress_problem(stress, "out of memory");
        return;
    }
    for (int i = 0; i < JOURNALS; i++)
        pile_add(stress, &pile, board->journals[i].path, &copies[i]);
    qsort((void *) pile.receipts, pile.count, sizeof(const struct receipt *), compare_tickets);
    for (size_t i = 0; i < board->ledger_entries; i++)
        board->ledger[i].replayed = board->ledger[i].unjournalled;
    for (size_t i = 0; i < pile.count; i++) {
        replay(stress, pile.receipts[i]);
        horizon_raise(implied, &pile.receipts[i]->horizon);
    }
    for (size_t i = 0; i < board->ledger_entries; i++)
        narrow_ledger(&board->ledger[i], stress->has_crashed);
    if (!stress->has_crashed)
        stress->transactions_verified += pile.count;
    free((void *) pile.receipts);
}
