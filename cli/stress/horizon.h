/*
 * horizon.h - how far the stress test's files had come at some moment.
 *
 * Each part only rises, and is raised after the call that moved it has returned. So all that a horizon holds
 * comes, in the log, before whatever is committed or marked after it was taken. A recovery must therefore
 * reach the horizon of every mark that was awaited, and that of every commit which it keeps.
 */
#ifndef CLI_STRESS_HORIZON_H
#define CLI_STRESS_HORIZON_H

#include <atomic_ops.h>

enum {
    STRESS_FILES = 2,
    JOURNALS = 3, /* the last is segmented */
    SHELVES = 3,  /* the same */

    HORIZON_FILES = 0,                               /* in pages */
    HORIZON_JOURNALS = HORIZON_FILES + STRESS_FILES, /* in bytes */
    HORIZON_SHELVES = HORIZON_JOURNALS + JOURNALS,   /* in settled states */
    HORIZON_PARTS = HORIZON_SHELVES + SHELVES
};

struct horizon {
    AO_t parts[HORIZON_PARTS];
};

struct board;

struct horizon horizon_now(const struct board *board);
/* `horizon` may be shared. */
void horizon_raise(struct horizon *horizon, const struct horizon *to);
/* The first part in which `horizon` falls short of `goal`, or HORIZON_PARTS. */
int horizon_shortfall(const struct horizon *horizon, const struct horizon *goal);

#endif
