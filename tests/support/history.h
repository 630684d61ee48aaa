/*
 * history.h - what transactions saw and did, and a check that some serial order explains it.
 *
 * The data are cells and a journal. Each write has a number of its own and stores that, and notes the number
 * that it replaced. So the cells' last values lead back through every write that took effect, in order, and
 * the journal's offsets do the same for appends. That also settles whether a commit that was killed took
 * effect.
 *
 * The check draws an edge from each write to those who saw it, and from them to the write that came next. The
 * history is serializable if that graph has no cycle.
 */
#ifndef TESTS_SUPPORT_HISTORY_H
#define TESTS_SUPPORT_HISTORY_H

#include "shmem/atomic.h"

enum {
    HISTORY_CELLS = 12,
    HISTORY_TRANSACTIONS = 1 << 15,
    HISTORY_STEPS = 6 /* of one transaction */
};

enum step_kind {
    STEP_NONE,
    STEP_READ,
    STEP_WRITE,
    STEP_APPEND,
    STEP_SIZE
};

struct step {
    enum step_kind kind;
    uint32_t cell;
    uint64_t seen; /* the value read or replaced; 0 is every cell's first */
    uint64_t low,
        high; /* an append filled the bytes from low up to high; a size was seen to lie between them */
};

enum fate {
    FATE_ROLLED_BACK, /* or killed before it tried to commit */
    FATE_UNKNOWN,     /* set before pp_commit */
    FATE_COMMITTED
};

struct record {
    enum fate fate;
    struct step steps[HISTORY_STEPS];
};

/* Zeroed, and shared by those who fill it. */
struct history {
    AO_t count;
    struct record records[HISTORY_TRANSACTIONS];
};

/* What that step of that transaction stores in its cell, or in each word that it appends. Never 0. */
static inline uint64_t
history_value(uint64_t transaction, uint32_t step)
{
    return transaction * HISTORY_STEPS + step + 1;
}

struct final_state {
    uint64_t cells[HISTORY_CELLS];
    const uint64_t *journal;
    uint64_t journal_bytes;
};

/* NULL if the history is serializable and ends in that state, or else what is wrong. */
const char *history_check(const struct history *history, const struct final_state *final);

#endif
