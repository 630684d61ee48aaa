/* stats.c - the pool's figures by name. */
#include "proc/stats.h"

#include "worker/warmer.h"

#include <string.h>

enum gauge {
    GAUGE_BACKENDS = COUNTERS,
    GAUGE_FILES,
    GAUGE_IOS,
    GAUGE_BUFFERS,
    GAUGE_USED,
    GAUGE_PINNED,
    GAUGE_DIRTY,
    GAUGE_INCARNATION,
    GAUGE_CLEAN_START,
    GAUGE_WARMING,
    GAUGE_WAL_RATE,
    GAUGE_WAL_GROUP,
    GAUGE_REMOTE_ROLE,
    GAUGE_REMOTE_LAG,
    GAUGE_REMOTE_ERROR,
    FIGURES
};

static const struct {
    const char *name;
    const char *help;
} figures[FIGURES] = {
    [COUNT_HITS] = {"hits", "Pages found in the pool"},
    [COUNT_COMMITS] = {"commits", "Commits that had edits"},
    [COUNT_ROLLBACKS] = {"rollbacks", "Rollbacks by live backends"},
    [COUNT_MISSES] = {"misses", "Pages that had to be read, or waited for"},
    [COUNT_READS] = {"reads", "Read I/Os started"},
    [COUNT_BLOCKS_READ] = {"blocks_read", "Pages in those reads"},
    [COUNT_READ_NS] = {"read_ns", "Time from the start of each read to its completion"},
    [COUNT_EVICTIONS] = {"evictions", "Pages replaced by others"},
    [COUNT_WRITES] = {"writes", "Write I/Os that succeeded"},
    [COUNT_BLOCKS_WRITTEN] = {"blocks_written", "Pages in those writes"},
    [COUNT_WRITE_NS] = {"write_ns", "Time from the start of each write to its completion"},
    [COUNT_SYNCS] = {"syncs", "Syncs of files and directories"},
    [COUNT_SYNC_NS] = {"sync_ns", "Time in those syncs"},
    [COUNT_CHECKPOINTS] = {"checkpoints", "Checkpoints that succeeded"},
    [COUNT_FOREIGN_COMPLETIONS] = {"foreign_completions",
                                   "I/Os finished by a backend that did not start them"},
    [COUNT_READ_ERRORS] = {"read_errors", "Reads that failed, fell short or brought a bad page"},
    [COUNT_WRITE_ERRORS] = {"write_errors", "Writes that failed"},
    [COUNT_SPLITS_LEADING_CACHED] = {"splits_leading_cached",
                                     "Reads split because their first blocks were cached"},
    [COUNT_SPLITS_LATER_CACHED] = {"splits_later_cached", "Reads split at a cached block"},
    [COUNT_SPLITS_IN_PROGRESS] = {"splits_in_progress", "Reads split at an edge of another I/O"},
    [COUNT_SPLITS_SEGMENT] = {"splits_segment", "Reads split at the end of a segment file"},
    [COUNT_PINS_FORWARDED] = {"pins_forwarded", "Pins that a split read passed on to the next"},
    [COUNT_LOCK_WAITS] = {"lock_waits", "Sleeps for a lock"},
    [COUNT_LOCK_WAIT_NS] = {"lock_wait_ns", "Time in those sleeps"},
    [COUNT_IO_WAITS] = {"io_waits", "Sleeps for an I/O or a worker"},
    [COUNT_IO_WAIT_NS] = {"io_wait_ns", "Time in those sleeps"},
    [COUNT_BACKENDS_RECLAIMED] = {"backends_reclaimed", "Backends that ended without detaching"},
    [COUNT_WORKERS_RESTARTED] = {"workers_restarted", "Workers that died and were replaced"},
    [COUNT_DEADLOCKS] = {"deadlocks", "Waits that were ended to break a cycle"},
    [COUNT_WAL_BYTES] = {"wal_bytes", "Bytes written to the write-ahead log, with padding"},
    [COUNT_WAL_SYNCS] = {"wal_syncs", "Syncs of the write-ahead log"},
    [COUNT_WAL_COMMITS] = {"wal_commits", "Commits that those syncs made durable"},
    [COUNT_REMOTE_READS] = {"remote_reads", "GET and LIST requests to the object store"},
    [COUNT_REMOTE_WRITES] = {"remote_writes", "PUT requests to it"},
    [COUNT_REMOTE_DELETES] = {"remote_deletes", "DELETE requests to it"},
    [COUNT_REMOTE_BYTES_SENT] = {"remote_bytes_sent", "Bytes of objects sent to it"},
    [COUNT_REMOTE_BYTES_RECEIVED] = {"remote_bytes_received", "Bytes of objects received from it"},
    [COUNT_REMOTE_FAILURES] = {"remote_failures",
                               "Requests to it that failed, with those that were tried again"},
    [COUNT_BLOCKS_WARMED] = {"blocks_warmed", "Pages read back by a warm restart"},
    [GAUGE_BACKENDS] = {"backends", "Backends that hold a slot"},
    [GAUGE_FILES] = {"files", "Entries in use in the file table"},
    [GAUGE_IOS] = {"ios_in_flight", "I/Os and file operations that are not yet complete"},
    [GAUGE_BUFFERS] = {"buffers", "Buffers in the pool"},
    [GAUGE_USED] = {"used_buffers", "Buffers that hold a page"},
    [GAUGE_PINNED] = {"pinned_buffers", "Buffers that a backend pins"},
    [GAUGE_DIRTY] = {"dirty_buffers", "Buffers with changes that are not yet written"},
    [GAUGE_INCARNATION] = {"incarnation", "A number that differs for each start of a pool"},
    [GAUGE_CLEAN_START] = {"clean_start",
                           "1 if the last pool in the directory stopped cleanly, or there was none"},
    [GAUGE_WARMING] = {"warming", "1 until a warm restart has read back all that it can"},
    [GAUGE_WAL_RATE] = {"wal_bytes_per_second", "The write-ahead log's mean rate since the pool started"},
    [GAUGE_WAL_GROUP] = {"wal_commits_per_sync", "Commits for each of its syncs since then, rounded"},
    [GAUGE_REMOTE_ROLE] = {"remote_role", "0 without an object store, 1 for its writer, 2 for a follower"},
    [GAUGE_REMOTE_LAG] = {"remote_lag_ms", "Age of the oldest change that is not yet published, or followed"},
    [GAUGE_REMOTE_ERROR] = {"remote_last_error_time",
                            "When the store last gave an error, in seconds since 1970; or 0"},
};

int
stats_find(const char *name)
{
    for (int index = 0; index < FIGURES; index++)
        if (strcmp(figures[index].name, name) == 0)
            return index;
    return -1;
}

static uint32_t
population(const struct pool *pool, enum gauge gauge)
{
    return gauge == GAUGE_BACKENDS ? pool->member.max_backends
           : gauge == GAUGE_FILES  ? storage_entries_used(&pool->storage)
           : gauge == GAUGE_IOS    ? pool->aio.handle_count
                                   : bufmgr_span(&pool->bufmgr);
}

static bool
counts(const struct pool *pool, enum gauge gauge, uint32_t i)
{
    switch (gauge) {
    case GAUGE_BACKENDS:
        return word_load(&pool->member.slots[i].role) > ROLE_LEFT;
    case GAUGE_FILES:
        return storage_in_use(&pool->storage, i);
    case GAUGE_IOS:
        return aio_state_of(word_load(&pool->aio.handles[i].word)) != AIO_FREE;
    case GAUGE_USED:
        return word_load(&bufmgr_descriptor(&pool->bufmgr, i)->state) & BUFFER_VALID;
    case GAUGE_PINNED:
        return bufmgr_is_pinned(&pool->bufmgr, i);
    case GAUGE_DIRTY:
        return word_load(&bufmgr_descriptor(&pool->bufmgr, i)->state) & BUFFER_DIRTY;
    default:
        return true;
    }
}

static uint64_t
rounded_ratio(uint64_t total, double each)
{
    return each > 0 ? (uint64_t) (2 * (double) total / each + 1) / 2 : 0;
}

bool
stats_get(const struct pool *pool, size_t index, struct stat_info *info)
{
    if (index >= FIGURES)
        return false;
    *info = (struct stat_info){figures[index].name, figures[index].help, .is_counter = index < COUNTERS};
    if (info->is_counter)
        info->value = member_total(&pool->member, (enum counter) index);
    else if (index == GAUGE_INCARNATION)
        info->value = pool->header->incarnation;
    else if (index == GAUGE_CLEAN_START)
        info->value = pool->header->clean_start;
    else if (index == GAUGE_REMOTE_ROLE)
        info->value = remote_role_of(&pool->member.settings);
    else if (index == GAUGE_REMOTE_LAG)
        info->value = remote_lag_ms(pool->remote);
    else if (index == GAUGE_REMOTE_ERROR)
        info->value = word_load(&pool->remote->last_error_s);
    else if (index == GAUGE_WARMING)
        info->value = word_load(&pool->bufmgr.warmth->loading) && warmer_is_wanted(&pool->member);
    else if (index == GAUGE_WAL_RATE)
        info->value = rounded_ratio(member_total(&pool->member, COUNT_WAL_BYTES),
                                    (double) (clock_now() - pool->header->started_ns) / NS_PER_S);
    else if (index == GAUGE_WAL_GROUP)
        info->value = rounded_ratio(member_total(&pool->member, COUNT_WAL_COMMITS),
                                    (double) member_total(&pool->member, COUNT_WAL_SYNCS));
    else
        for (uint32_t i = population(pool, (enum gauge) index); i-- > 0;)
            info->value += counts(pool, (enum gauge) index, i);
    return true;
}
