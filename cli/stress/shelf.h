/*
 * shelf.h - the files that the stress test truncates, renames and unlinks, and what they must hold.
 *
 * A shelf is two names, which one backend at a time, its keeper, changes in steps. A step is one call that
 * the pool promises to do whole or not at all. The keeper publishes the state that the step leads to, makes
 * the call, and then marks that state as settled. So whoever dies when, the files are in one of the states
 * from `settled` to `planned`, exactly: in their names, their sizes and every byte. The next keeper finds out
 * which. After a crash they may be in an earlier state too, back to the last that was acknowledged.
 */
#ifndef CLI_STRESS_SHELF_H
#define CLI_STRESS_SHELF_H

#include "cli/stress/horizon.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SHELF_NAMES = 2,
    SHELF_MAX_PAGES = 320,
    SHELF_HISTORY = 32,
    SHELF_FAULT_BYTES = 256
};

/* Values of `keeper`, besides a seat's number plus SHELF_FIRST_SEAT. */
enum {
    SHELF_FREE,
    SHELF_FIRST_SEAT
};

/* So many bytes that follow from the stamp, and then zeros. No two writes have the same stamp. */
struct shelf_page {
    uint64_t stamp;
    uint32_t filled;
};

/* All zeros if there is no such file. */
struct shelf_file {
    bool exists;
    uint64_t bytes;
    struct shelf_page pages[SHELF_MAX_PAGES];
};

struct shelf_state {
    const char *call; /* that led to it: a constant, which is in the same place in every backend */
    bool follows_rename;
    struct horizon horizon; /* from before that call */
    struct shelf_file files[SHELF_NAMES];
};

struct shelf {
    char paths[SHELF_NAMES][64]; /* from the pool's directory */
    unsigned format;
    size_t page_bytes;

    AO_t keeper; /* taken by a backend; taken away from a dead one by the supervisor */
    AO_t visits; /* begun, by backends that read without being the keeper */

    /* Written by the keeper. State N is in history[N % SHELF_HISTORY], and is complete before `planned` is N.
     */
    AO_t settled, planned;
    struct shelf_state history[SHELF_HISTORY];
};

/* ---- For the keeper ---- */

const struct shelf_state *shelf_settled(const struct shelf *shelf);
/* A copy of the settled state, to be changed and then published. */
struct shelf_state *shelf_draft(struct shelf *shelf, const char *call);
void shelf_publish(struct shelf *shelf);
/* The files are known to be in that state, and no call on them is under way. */
void shelf_settle(struct shelf *shelf, AO_t state);

void shelf_file_resize(const struct shelf *shelf, struct shelf_file *file, uint64_t bytes);
/* Makes the page's first `filled` bytes. */
void shelf_page_fill(struct shelf_page page, void *to);

/* ---- Audits: from all that is seen of the files, which state are they in? ---- */

struct audit {
    struct shelf *shelf;
    AO_t first, last;
    char faults[SHELF_HISTORY][SHELF_FAULT_BYTES]; /* why they are not in each state, or "" */
};

/* For the keeper, or for anybody while no pool runs. */
void audit_begin(struct audit *audit, struct shelf *shelf);
void audit_size(struct audit *audit, int name, bool exists, uint64_t bytes);
/* For a file of that size: its pages, and one more, which must be empty. */
uint64_t audit_block_count(const struct audit *audit, uint64_t bytes);
/* `length` is what a read of the whole page gave. */
void audit_page(struct audit *audit, int name, uint64_t block, const void *bytes, size_t length);
/* The earliest and the latest state that fit. False if none does. */
bool audit_fits(const struct audit *audit, AO_t *earliest, AO_t *latest);
/* Settles the shelf in the state that fits. If none does, it says so in `problem`. */
bool audit_end(struct audit *audit, char *problem, size_t room);

/* ---- Visits ---- */

struct sighting {
    AO_t since; /* `settled`, from before the file was opened */
    int name;
    bool exists;
    uint64_t block;
    const void *bytes;
    size_t length;
};

/* False if the page was never like that meanwhile. True also if the history no longer tells. */
bool shelf_explains(const struct shelf *shelf, const struct sighting *sighting);

#endif
