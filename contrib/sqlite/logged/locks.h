/*
 * locks.h - SQLite's locks among logged connections, as the pool's locks on the first pages of NAME-pool.
 * They cost no system call, are handed straight to the next in line, and are freed when their holder dies,
 * after its edits are undone.
 */
#ifndef CONTRIB_SQLITE_LOGGED_LOCKS_H
#define CONTRIB_SQLITE_LOGGED_LOCKS_H

#include "contrib/sqlite/attachment.h"

enum lock_page {
    PAGE_READ,    /* shared from SHARED on, and exclusive at EXCLUSIVE */
    PAGE_PENDING, /* exclusive from PENDING on; a reader passes through it */
    PAGE_WRITE,   /* exclusive from RESERVED on */
    PAGE_TURN,    /* see locks_queue() */
    LOCK_PAGES
};

struct locks {
    struct attachment *attachment;
    int level; /* SQLITE_LOCK_* */
    pp_page pages[LOCK_PAGES];
};

/* For each new backend, one connection at a time. Nothing is held afterwards. */
int locks_prepare(struct locks *self);
/* For a backend that is gone. */
void locks_forget(struct locks *self);

/*
 * A writer that finds RESERVED taken must let go of SHARED and sleep in the busy handler, for a millisecond
 * or more. So those who mean to write line up here first, holding nothing. The turn guards no data, and one
 * who does not get it soon goes on without.
 */
void locks_queue(struct locks *self);
/* -EAGAIN if it is not to be had within a few milliseconds. As in SQLite, the levels below it are then kept.
 */
int locks_raise(struct locks *self, int level);
/* To SHARED or NONE. Ends the turn. */
void locks_lower(struct locks *self, int level);

#endif
