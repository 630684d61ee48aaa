/*
 * puppet.h - backends, each a process of its own, that make one call at a time for the test. So a test can
 * put any number of them into any wait, in an order of its choice, and then stop or kill them.
 */
#ifndef TESTS_SUPPORT_PUPPET_H
#define TESTS_SUPPORT_PUPPET_H

#include "tests/support/deaths.h"

#include <signal.h>

enum {
    PUPPET_BLOCKS = 64,
    /* Signals on which a puppet detaches, wherever it is, and exits with 0. */
    PUPPET_JUMP_OUT = SIGUSR1,
    PUPPET_EXIT = SIGUSR2
};

enum move_kind {
    MOVE_BEGIN,
    MOVE_COMMIT,
    MOVE_LET_GO, /* rolls back, and releases every page */
    MOVE_PIN,
    MOVE_LOCK, /* the page that it pinned last */
    MOVE_EDIT, /* leaves the page locked, with an edit open */
    MOVE_PEEK,
    MOVE_READ,
    MOVE_WRITE,
    MOVE_SIZE,
    MOVE_APPEND,
    MOVE_EXTEND,
    MOVE_TRUNCATE, /* to `block` blocks */
    MOVE_EVICT,
    MOVE_SET_TIMEOUT, /* to `block` ms */
};

enum {
    /* For MOVE_READ and MOVE_WRITE: it stops itself in the middle of the copy, until it gets SIGCONT. */
    MOVE_STOPPING = 1 << 30,
    /* For any move: in the file "other", and not in "data". */
    MOVE_ELSEWHERE = 1 << 29
};

struct move {
    enum move_kind kind;
    pp_block block;
    unsigned flags;
};

#define MOVE(name, ...) ((struct move){.kind = MOVE_##name, __VA_ARGS__})

struct puppet {
    pid_t pid;
    uint32_t slot;
    sem_t orders;
    struct move move;
    AO_t busy;
    int result;
    char message[256];
};

/* The test's own backend, and its handle on "data". */
extern pp_backend *stage;
extern pp_file *stage_file;

/* A fixture: a pool, and two files of PUPPET_BLOCKS zeroed pages. At the end all must come free. */
void stage_set_up(void);
void stage_tear_down(void);
/* The same with other settings. */
void stage_start(const char *const settings[]);
/* The descriptor of a cached block of "data". */
struct descriptor *stage_descriptor(pp_block block);

struct puppet *puppet_new(void);
/* Returns at once. */
void puppet_start(struct puppet *puppet, struct move move);
bool puppet_is_busy(const struct puppet *puppet);
/* Waits for the end of the move. 0 or a negative errno. */
int puppet_result(const struct puppet *puppet);
/* Asserts that the move succeeds. */
void puppet_do(struct puppet *puppet, struct move move);
/* Waits until it is asleep, with no wake-up on its way, or has ended its move. True if it is asleep. */
bool puppet_sleeps(const struct puppet *puppet);
/* Asserts that the move has to wait, and returns once it is asleep. */
void puppet_block(struct puppet *puppet, struct move move);
/* Returns once it has been reclaimed. */
void puppet_kill(struct puppet *puppet);
/* Sends PUPPET_JUMP_OUT or PUPPET_EXIT, and waits until its slot is free. */
void puppet_interrupt(struct puppet *puppet, int signal);

#endif
