/*
 * kill_rounds.h - kills a victim after each instruction of a path, and has a survivor check the pool.
 *
 * Every round starts from the same state: "data" and "second" are as they were made and not cached, and the
 * pool is full of another file's clean pages. For each run of a path to be the same, the victim's clock
 * stands still, and the workers are stopped except while it sleeps. A program that uses this links as api.mk
 * has it.
 */
#ifndef TESTS_SUPPORT_KILL_ROUNDS_H
#define TESTS_SUPPORT_KILL_ROUNDS_H

#include "tests/support/deaths.h"

enum {
    DATA_BLOCKS = 8,
    DATA_BYTES = DATA_BLOCKS * SMALL_PAGE,
    MOST_CHANGES = 6,
};

/* What one process has of the pool. Pages that the survivor holds are released after the kill. */
struct party {
    pp_backend *backend;
    pp_file *data, *second, *filler;
    pp_page pages[SMALL_POOL_PAGES];
};

/* Commit number `commit`, from 1, fills a range of a file with `byte`. A length of 0 cuts it at `offset`. */
struct change {
    unsigned commit;
    uint32_t offset, length;
    unsigned char byte;
    bool in_second; /* and not in "data". Only a path with such a change has that file open. */
};

struct kill_path {
    const char *name;
    void (*prepare)(struct party *victim);   /* before the stepping; may be NULL */
    void (*arrange)(struct party *survivor); /* after that; may be NULL */
    void (*run)(struct party *victim);
    void (*wake)(struct party *survivor); /* when the victim sleeps; NULL lets the workers run */
    struct change changes[MOST_CHANGES];
    const char *figure;   /* that a whole run must raise, to show that the path is what it says; or NULL */
    unsigned waiter_lock; /* a third backend sleeps for this lock on block 0 */
    unsigned modes;       /* a bit for each of IO_MODES to run in; 0: the default one */
    bool starts_detached;
    /* The survivor flushes while the victim is stopped. A commit that this writes must outlive the kill. */
    bool flushes_before_the_kill;
    const char *setting; /* of the pool, or NULL */
    unsigned open_flags; /* of "data" and "second" */
};

/* The survivor must find all commits up to the last acknowledged, and none past the last begun. */
void commits_begun(unsigned count);
void commits_acknowledged(unsigned count);

/* An assertion for the victim and the survivor. It ends the test, and names the path and the instruction. */
#define require(condition) ((condition) ? (void) 0 : round_failed(#condition))
_Noreturn void round_failed(const char *what);

/* Prints how many kills it made. `mode` is NULL for the default one. */
void kill_along(const struct kill_path *chosen, const struct io_mode *mode);

#endif
