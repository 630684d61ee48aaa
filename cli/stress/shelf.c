/* shelf.c - a shelf's states, and how what is seen of its files is compared with them. */
#include "cli/stress/stress.h"

#include "shmem/atomic.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct shelf_state *
state_at(const struct shelf *shelf, AO_t state)
{
    return &shelf->history[state % SHELF_HISTORY];
}

const struct shelf_state *
shelf_settled(const struct shelf *shelf)
{
    return state_at(shelf, shelf->settled);
}

static struct shelf_state *
draft_from(struct shelf *shelf, AO_t state)
{
    struct shelf_state *draft = &shelf->history[(shelf->planned + 1) % SHELF_HISTORY];

    *draft = *state_at(shelf, state);
    draft->follows_rename = false;
    return draft;
}

struct shelf_state *
shelf_draft(struct shelf *shelf, const char *call)
{
    struct shelf_state *draft = draft_from(shelf, shelf->settled);

    draft->call = call;
    return draft;
}

/*
 * Both barriers pair with shelf_explains(). A visitor that reads the new number finds the state complete; and
 * one that has read part of the next draft, where it expected an old state, then finds the number raised.
 */
void
shelf_publish(struct shelf *shelf)
{
    AO_store_release(&shelf->planned, shelf->planned + 1);
    barrier_full();
}

/* A step that was not done is followed by a copy of the state before it, so that the numbers only rise. */
void
shelf_settle(struct shelf *shelf, AO_t state)
{
    if (state != shelf->planned) {
        draft_from(shelf, state);
        shelf_publish(shelf);
    }
    AO_store_release(&shelf->settled, shelf->planned);
}

/* ---- Bytes ---- */

/* How many of the file's bytes are in that page. */
static size_t
bytes_in_page(const struct shelf *shelf, const struct shelf_file *file, uint64_t block)
{
    uint64_t start = block * shelf->page_bytes;
    uint64_t left = file->bytes > start ? file->bytes - start : 0;

    return left < shelf->page_bytes ? left : shelf->page_bytes;
}

void
shelf_file_resize(const struct shelf *shelf, struct shelf_file *file, uint64_t bytes)
{
    file->bytes = bytes;
    for (uint64_t block = bytes / shelf->page_bytes; block < SHELF_MAX_PAGES; block++)
        if (file->pages[block].filled > bytes_in_page(shelf, file, block))
            file->pages[block].filled = (uint32_t) bytes_in_page(shelf, file, block);
}

/* No byte is 0, so even a single one that is lost or left behind shows. */
void
shelf_page_fill(struct shelf_page page, void *to)
{
    for (size_t done = 0; done < page.filled; done += sizeof(uint64_t)) {
        uint64_t word = stress_random(&page.stamp) | 0x0101010101010101U;

        memcpy((char *) to + done, &word,
               page.filled - done < sizeof word ? page.filled - done : sizeof word);
    }
}

/* The offset of the first wrong byte, or `length`. */
static size_t
find_wrong_byte(struct shelf_page page, const char *bytes, size_t length)
{
    char expected[MAX_PAGE_BYTES];
    size_t offset = 0;

    if (page.filled > length)
        page.filled = (uint32_t) length;
    shelf_page_fill(page, expected);
    memset(expected + page.filled, 0, length - page.filled);
    if (memcmp(expected, bytes, length) == 0)
        return length;
    while (expected[offset] == bytes[offset])
        offset++;
    return offset;
}

/* ---- Audits ---- */

void
audit_begin(struct audit *audit, struct shelf *shelf)
{
    *audit = (struct audit){.shelf = shelf, .first = shelf->settled, .last = shelf->planned};
}

/* Keeps only the first reason. */
__attribute__((format(printf, 4, 5))) static void
rule_out(struct audit *audit, AO_t state, int name, const char *format, ...)
{
    char *fault = audit->faults[state % SHELF_HISTORY];
    va_list values;

    if (fault[0])
        return;

    size_t length = (size_t) snprintf(fault, SHELF_FAULT_BYTES, "%s ", audit->shelf->paths[name]);

    va_start(values, format);
    (void) vsnprintf(fault + length, SHELF_FAULT_BYTES - length, format, values);
    va_end(values);
}

void
audit_size(struct audit *audit, int name, bool exists, uint64_t bytes)
{
    for (AO_t state = audit->first; state <= audit->last; state++) {
        const struct shelf_file *file = &state_at(audit->shelf, state)->files[name];

        if (exists != file->exists)
            rule_out(audit, state, name, "%s", exists ? "exists, and should not" : "is missing");
        else if (bytes != file->bytes)
            rule_out(audit, state, name, "has a size of %" PRIu64 ", not %" PRIu64, bytes, file->bytes);
    }
}

uint64_t
audit_block_count(const struct audit *audit, uint64_t bytes)
{
    uint64_t count = (bytes + audit->shelf->page_bytes - 1) / audit->shelf->page_bytes + 1;

    return count < SHELF_MAX_PAGES ? count : SHELF_MAX_PAGES;
}

void
audit_page(struct audit *audit, int name, uint64_t block, const void *bytes, size_t length)
{
    for (AO_t state = audit->first; state <= audit->last; state++) {
        const struct shelf_file *file = &state_at(audit->shelf, state)->files[name];
        size_t expected = bytes_in_page(audit->shelf, file, block);
        size_t wrong = find_wrong_byte(file->pages[block], bytes, length);

        if (length != expected)
            rule_out(audit, state, name, "gives %zu bytes of block %" PRIu64 ", not %zu", length, block,
                     expected);
        else if (wrong < length)
            rule_out(audit, state, name, "has %s in block %" PRIu64 ", from offset %zu",
                     wrong < file->pages[block].filled ? "wrong bytes" : "stale bytes in place of zeros",
                     block, wrong);
    }
}

bool
audit_fits(const struct audit *audit, AO_t *earliest, AO_t *latest)
{
    bool fits = false;

    for (AO_t state = audit->first; state <= audit->last; state++) {
        if (audit->faults[state % SHELF_HISTORY][0])
            continue;
        if (!fits)
            *earliest = state;
        *latest = state;
        fits = true;
    }
    return fits;
}

bool
audit_end(struct audit *audit, char *problem, size_t room)
{
    const char *before = audit->faults[audit->first % SHELF_HISTORY];
    AO_t earliest, latest;

    if (audit_fits(audit, &earliest, &latest)) {
        shelf_settle(audit->shelf, latest);
        return true;
    }

    const char *call = state_at(audit->shelf, audit->first + (audit->first != audit->last))->call;

    if (audit->first == audit->last)
        (void) snprintf(problem, room, "wrong file after %s: %s", call ? call : "no call", before);
    else if (audit->first < audit->shelf->settled)
        (void) snprintf(
            problem, room,
            "wrong file: it is in no state from the acknowledged one on: for that, %s; for the last, %s",
            before, audit->faults[audit->last % SHELF_HISTORY]);
    else
        (void) snprintf(problem, room, "wrong file: half of a %s: if it was not done, %s; if it was, %s",
                        call, before, audit->faults[(audit->first + 1) % SHELF_HISTORY]);
    return false;
}

/* ---- Visits ---- */

static bool
file_fits(const struct shelf *shelf, const struct shelf_file *file, const struct sighting *sighting)
{
    return file->exists == sighting->exists &&
           bytes_in_page(shelf, file, sighting->block) == sighting->length &&
           find_wrong_byte(file->pages[sighting->block], sighting->bytes, sighting->length) ==
               sighting->length;
}

/* An open file follows a rename, so after one it may be the other name's. */
bool
shelf_explains(const struct shelf *shelf, const struct sighting *sighting)
{
    AO_t last = AO_load_acquire(&shelf->planned);
    bool may_have_moved = false;

    for (AO_t number = sighting->since; number <= last; number++) {
        const struct shelf_state *state = state_at(shelf, number);

        may_have_moved |= sighting->exists && number > sighting->since && state->follows_rename;
        if (file_fits(shelf, &state->files[sighting->name], sighting) ||
            (may_have_moved && file_fits(shelf, &state->files[!sighting->name], sighting)))
            return true;
    }
    barrier_full();
    return AO_load(&shelf->planned) + 1 >= sighting->since + SHELF_HISTORY;
}
