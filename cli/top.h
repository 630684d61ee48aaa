/* top.h - one frame of `pinpool top`. */
#ifndef CLI_TOP_H
#define CLI_TOP_H

#include "cli/survey.h"

/* The counters that top shows as rates. */
enum top_rate {
    RATE_HITS,
    RATE_MISSES,
    RATE_EVICTIONS,
    RATE_READS,
    RATE_BLOCKS_READ,
    RATE_WRITES,
    RATE_BLOCKS_WRITTEN,
    RATE_SYNCS,
    RATE_COMMITS,
    RATE_LOCK_WAITS,
    RATE_IO_WAITS,
    RATE_WAL_BYTES,
    RATE_WAL_SYNCS,
    RATE_WAL_COMMITS,
    RATE_DEADLOCKS,
    RATE_REMOTE_READS,
    RATE_REMOTE_WRITES,
    RATE_REMOTE_DELETES,
    RATE_REMOTE_SENT,
    RATE_REMOTE_RECEIVED,
    TOP_RATES
};

struct top_frame {
    const struct survey *survey;
    const char *dir;
    double per_second[TOP_RATES];
    struct file_usage *usages; /* room for max_files */
};

/* Call it once curses has started. */
void top_set_colours(void);
void top_draw(const struct top_frame *frame);

#endif
