/*
 * roll.h - the roll of logged files: which there are, and under which names, as of the last record applied.
 *
 * It is for those who copy the files of a running pool while they read its log (tail.h). Numbers and names
 * both change meanwhile, so a file is known by its identity. The roll begins with a listing of the catalog,
 * which is no one instant's picture. But each record says outright what its names lead to afterwards, so the
 * roll is exact once it has had the frames that were durable after the listing, and is settled.
 *
 * A file's *history* is a stretch in which the log has every change to it. Any copy made during a history,
 * with all of that history's records replayed over it, is the file. A history ends when the file may have
 * been changed behind the log's back, and earlier copies and records are then of no use.
 */
#ifndef WAL_ROLL_H
#define WAL_ROLL_H

#include "storage/storage.h"
#include "wal/records.h"

struct rolled_file {
    struct wal_identity identity; /* first, as the key */
    uint64_t segment_bytes;
    uint32_t has_checksums, page_bytes;
    bool is_bound;
    uint16_t number;
    uint64_t bytes;
    uint64_t changed_ns; /* its ctime, as of when it was last known to be unbound and synced */
    char *next_path;     /* of the last rename that was intended, or NULL */

    uint64_t history;     /* counts from 1 */
    bool was_bound;       /* during this history. If not there are no records, and a copy needs none. */
    uint64_t first_bytes; /* what replay starts from */
    bool is_kept;         /* somebody has a copy from this history, so it is worth going on with */

    void *copy; /* the owner's. It is freed with the roll. */
    struct rolled_file *next;
};

enum roll_fate {
    ROLL_LOGGED,
    ROLL_GONE,    /* the name was unlinked, or renamed */
    ROLL_UNLOGGED /* it leads to a file that is not logged */
};

struct rolled_name {
    const char *path; /* first, as the key */
    enum roll_fate fate;
    struct rolled_file *file; /* that it leads to, or last did; or NULL */
    uint64_t changes;
    struct rolled_name *next;
};

/* Nothing is ever taken out, so pointers last. New ones go to the front of the lists. */
struct roll {
    struct rolled_file *files;
    struct rolled_name *names;
    int dir_fd;
    void *file_tree, *name_tree;
    struct rolled_file *bound[MOST_FILES];
    /* The epoch of each intent that has no outcome yet, or 0: truncates by number, the rest by caller. */
    uint64_t cuts[MOST_FILES], name_calls[MAX_BACKENDS + MAX_OWN_SLOTS];
    uint32_t open_intents;
};

/* After the tail has begun, with its checkpoint's bindings. Free it after a failure too. */
int roll_begin(int dir_fd, struct wal_records bindings, struct roll **roll);
void roll_free(struct roll *self);

/* Sets *changed to the file if the record is one for replay_apply(), and otherwise to NULL. */
int roll_apply(struct roll *self, uint64_t epoch, const struct wal_entry *entry,
               struct rolled_file **changed);
/* Has each intent up to that epoch had its outcome? Until then, the disk may show what the roll does not. */
bool roll_is_settled(const struct roll *self, uint64_t epoch);

struct rolled_file *roll_find_file(const struct roll *self, struct wal_identity identity);
struct rolled_name *roll_find_name(const struct roll *self, const char *path);

/* Before a copy is made, with the size and ctime that the file has now. */
void roll_keep(struct rolled_file *file, uint64_t bytes, uint64_t changed_ns);
/* For a file that is not bound, and is found to have been changed from outside. */
void roll_end_history(struct rolled_file *file);

/* Such a file needs no copy: its records are all of it. */
static inline bool
roll_began_empty(const struct rolled_file *file)
{
    return file->was_bound && file->first_bytes == 0;
}

/* Its format, under that path. */
void roll_describe(const struct rolled_file *file, const char *path, struct wal_file *described);

#endif
