/*
 * backup.h - what the parts of `pinpool backup` share.
 *
 *     backup.c  the command, and the order of its steps
 *     logged.c  the logged files, as of one frame of the log
 *     others.c  the directories, the links and the other files
 *     copy.c    one file's bytes and permissions
 *
 * The first thing made in DEST is WAL_UNFINISHED_BACKUP, where the logged files are put together. It is
 * removed last, when all else is synced. Unless it says otherwise, a function returns 0 or a negative errno.
 */
#ifndef CLI_BACKUP_BACKUP_H
#define CLI_BACKUP_BACKUP_H

#include "cli/cli.h"
#include "cli/progress.h"
#include "wal/roll.h"
#include "wal/tail.h"

#include <stdio.h>

/* What the walk found. A directory comes before all that is in it. */
struct found {
    char *path;
    struct stat status;
    bool is_other; /* a regular file that is copied as it is */
    bool has_changed;
};

struct backup {
    const char *dir, *dest;
    int dir_fd, dest_fd, work_fd;
    struct stat dir_status;

    pp_backend *backend; /* NULL if the pool is stopped, and we hold its directory's lock instead */
    struct wal_tail tail;
    bool follows_log;
    struct wal_checkpoint checkpoint; /* the source's; its epoch is the first that the backup lacks */
    struct roll *roll;
    FILE *spool; /* the records that have been read, until the copies are ready for them */
    uint64_t copies;

    struct found *found;
    size_t found_count, found_capacity;

    char *buffer;
    uint64_t logged_files, other_files;
    uint64_t bytes_copied, bytes_expected, log_bytes;
    uint64_t started_ns;
    struct progress progress;
};

/* ---- logged.c ---- */

int logged_begin(struct backup *self);
/* Reads what is new in the log, so that the pool can reuse it. Whatever takes long calls this as it goes. */
int logged_keep_up(struct backup *self);
/* Copies them, and lets go of the log. The roll then stays at the moment of the backup. */
int logged_copy(struct backup *self);
/* Replays the log over the copies, and gives them their names. */
int logged_finish(struct backup *self);
/* The path in DEST of that file, if it is one of the logged ones there; or NULL. */
const char *logged_path_of(const struct backup *self, struct wal_identity identity);
void logged_end(struct backup *self);

/* ---- others.c ---- */

int others_list(struct backup *self);
int others_make_directories(struct backup *self);
/* Makes the directories above that path, if the walk came too early to see them. */
int others_make_parents(const struct backup *self, const char *path);
int others_copy(struct backup *self);
/* After a second flush. */
void others_note_changes(struct backup *self);
/* Gives the directories their permissions, and syncs them. */
int others_finish(struct backup *self);
void others_end(struct backup *self);

/* ---- copy.c ---- */

/* Makes `path` beneath `dir_fd` with the first `bytes` of `from`, holes and all, and syncs it. */
int copy_file(struct backup *self, int from, const char *name, uint64_t bytes, int dir_fd, const char *path);
/* Gives what is at `path` in DEST that mode and time, and that owner if we may; and syncs it. */
int copy_attributes(const struct backup *self, const char *path, const struct stat *like);

#endif
