/*
 * stepper.h - runs a child for exactly N instructions.
 *
 * Single-stepping to every N would cost N * N / 2 traps. So one run is stepped and its addresses recorded.
 * Later runs hop along that record with a breakpoint, which takes about one trap for each turn of a loop that
 * is still going on at N. A string instruction counts as one, however often it repeats.
 */
#ifndef TESTS_SUPPORT_STEPPER_H
#define TESTS_SUPPORT_STEPPER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    STEPPER_MOST_STEPS = 1 << 18
};

struct stepper {
    pid_t child;
    void (*on_call)(void); /* run by the parent for the child's stepper_call_parent() */
    size_t length;
    uintptr_t addresses[STEPPER_MOST_STEPS];
    uint32_t last_visit[STEPPER_MOST_STEPS]; /* 1 + the previous step at the same address, or 0 */
};

/* False, with a message, where there are no breakpoints for this processor, or ptrace is refused. */
bool stepper_works(void);

/* ---- In the child ---- */

void stepper_begin(void);
void stepper_end(void);
void stepper_call_parent(void);
/* What lies between two of these runs freely, and is not counted. */
void stepper_toggle_counting(void);

/* ---- In the parent. The child is left stopped ---- */

/* These two are false if the child ended, or got a signal of its own. */
bool stepper_await_begin(struct stepper *self, pid_t child);
bool stepper_record(struct stepper *self);
/* False if the child took another way than the recorded one, and reached its end. */
bool stepper_hop_to(struct stepper *self, size_t steps);
/* The slow way, which needs no record. Stops early at the child's end. */
void stepper_step_to(struct stepper *self, size_t steps);

#endif
