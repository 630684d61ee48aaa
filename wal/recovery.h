/*
 * recovery.h - brings a directory's files up to the end of its log, before a pool starts there.
 *
 * Everything that could make it refuse is checked before anything is changed. The checkpoint file is replaced
 * last, so a recovery that is cut off at any point is simply run again.
 */
#ifndef WAL_RECOVERY_H
#define WAL_RECOVERY_H

#include "shmem/member.h"
#include "wal/format.h"

struct recovery_options {
    int dir_fd; /* locked by the caller */
    const char *dir;
    const struct member *logger; /* only for member_log() */
    uint64_t memory;
    /* Goes on past damage with what can be read, and past missing files. Says in the log what it gives up. */
    bool salvages;
};

/* Sets *next to what the new pool starts from. In a directory that has never had a log it writes nothing. */
int recovery_run(const struct recovery_options *options, struct wal_checkpoint *next);

/* -EUCLEAN in a backup or a download that was not finished. The other two ask this themselves. */
int recovery_check_is_whole(int dir_fd, const char *dir);

/* For a pool that may not write: -EUCLEAN if the files need recovery, and no pool runs there to hold the
 * rest. */
int recovery_check_needless(int dir_fd, const char *dir, struct wal_checkpoint *next);

#endif
