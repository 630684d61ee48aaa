/*
 * checkpoint_file.h - pinpool.checkpoint. It lies beside the data and not in the log's directory, so that a
 * log which is missing, or is not this directory's, cannot pass for one with nothing to replay.
 */
#ifndef WAL_CHECKPOINT_FILE_H
#define WAL_CHECKPOINT_FILE_H

#include "wal/records.h"

struct checkpoint_file {
    struct wal_checkpoint head;
    struct wal_records bindings;
    char *memory; /* the caller frees it, after a failure too */
};

/*
 * -ENOENT if there is none, and no log. -EBADMSG if it is damaged, or a log has lost it. After either, `head`
 * is that of a directory which has never had a log.
 */
int checkpoint_file_read(int dir_fd, struct checkpoint_file *file);
/* Replaces it, durably. After a failure it may be either one. */
int checkpoint_file_write(int dir_fd, const struct wal_checkpoint *head, struct wal_records bindings);

/* More than a log can hold: the length of a gap whose end is not known. */
#define UNKNOWN_EPOCHS (UINT64_C(1) << 36)

/* Says that the epochs from `first` to `last` are lost, and that the next start has nothing to replay. */
void checkpoint_note_gap(struct wal_checkpoint *head, uint64_t first, uint64_t last);

#endif
