/*
 * intercept.h - counts, fails and holds up the calls that a pool makes, in all of its processes at once.
 * See wrappers.mk for linking it. Reads and writes through a ring count too.
 */
#ifndef TESTS_SUPPORT_WRAPPERS_INTERCEPT_H
#define TESTS_SUPPORT_WRAPPERS_INTERCEPT_H

#include "tests/support/harness.h"

enum primitive {
    ON_ALLOCATE,
    ON_OPEN,
    ON_READ,
    ON_WRITE,
    ON_SYNC,
    ON_SYNC_DIRECTORY,
    ON_TRUNCATE,
    ON_RESERVE, /* one that fails keeps half of what it was asked for, as on a disk that fills up */
    ON_RENAME,
    ON_UNLINK,
    PRIMITIVES
};

/* Comes before the pool is started. */
void intercept_start(void);
/* So does this: each sync then calls `substitute`, which may be NULL, and does not wait for the disk. */
void intercept_replace_syncs(void (*substitute)(int fd));
/* Both, as a fixture. */
void intercept_start_without_syncs(void);
/* While spared, this process's own calls go straight through. check's assertions allocate. */
void intercept_spare(bool spared);
/* The same for every process. */
void intercept_suspend(bool suspended);

uint64_t intercept_count(enum primitive primitive);

/* One failure is planned at a time. `nth` counts from now, and from 1. */
void intercept_fail_nth(enum primitive primitive, uint64_t nth, int error);
void intercept_fail_all(enum primitive primitive, int error);
void intercept_fail_none(void);
/* How many calls the latest plan has failed. */
uint64_t intercept_failures(void);

/* The next such call stops short of the kernel until it is let go. Later ones pass it. */
void intercept_hold_next(enum primitive primitive);
void intercept_await_held(void);
void intercept_let_go(void);

/*
 * Every such call on a file whose name begins with "sick" hangs, as on a dead disk, until the cure. It works
 * for opens, reads, writes and syncs.
 */
void intercept_hang_sick(enum primitive primitive);
void intercept_cure(void);
/* How many calls are hanging now. One whose process was killed still counts. */
unsigned intercept_hanging(void);

/* The writes so far, in order, as "OFFSET+LENGTH ..." in units of `unit` bytes. */
const char *intercept_writes(size_t unit);
/* The most writes that were in one ring together. */
uint64_t intercept_deepest_ring(void);

#endif
