/* blows.h - records a story on the simulated disk, and then cuts the power at any point of it. */
#ifndef TESTS_WAL_POWER_BLOWS_H
#define TESTS_WAL_POWER_BLOWS_H

#include "tests/wal/power/story.h"
#include "tests/wal/power/trace.h"

/* An unchecked fixture: the directory on tmpfs in which images are made. */
void blows_set_up(void);
void blows_tear_down(void);

/*
 * Three pools in turn: the first stops cleanly, the second is killed, and the third runs long enough to reuse
 * its log's files. The run lasts until the next. With `kills_workers`, they keep dying all through the third.
 */
const struct trace *blows_record_run(uint64_t seed, struct io_mode mode, bool kills_workers);
/* From the run's seed. */
uint32_t blows_random_below(uint32_t limit);

enum blow {
    CUT,
    CUT_AND_CUT_RECOVERY,
    KILL_AND_CUT_RECOVERY, /* recovery then builds on what is only in the kernel's cache */
    BLOWS
};

/* The syncs to do without: those from a site and, if `only` is given, that it picks. */
struct omission {
    const struct site *site;
    bool (*only)(const struct trace *trace, const struct event *sync);
};

/* The number of a random such sync, from event `first` on; or 0. */
uint32_t blows_pick_sync(const struct trace *trace, uint32_t first, const struct omission *omission);
/* A number of events that goes a little way past that one. */
uint32_t blows_pick_soon_after(const struct trace *trace, uint32_t event);

/* Strikes after so many of the run's events, and recovers. NULL if all is well. `omission` may be NULL. */
const char *blows_strike(uint32_t events, enum blow blow, const struct omission *omission);
/* Cuts the power after the run's clean stop, and does not recover. */
const char *blows_strike_after_stop(void);
/* What the last blow kept and lost, from that event on. */
void blows_print(uint32_t first);

#endif
