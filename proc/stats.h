/* stats.h - the pool's figures by name: counters summed over the slots, and gauges counted when asked. */
#ifndef PROC_STATS_H
#define PROC_STATS_H

#include "proc/inspect.h"
#include "proc/pool.h"

/* The counters come first, with the indices of enum counter. Returns -1 for an unknown name. */
int stats_find(const char *name);
bool stats_get(const struct pool *pool, size_t index, struct stat_info *info);

#endif
