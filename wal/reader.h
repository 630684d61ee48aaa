/* reader.h - reads the log's frames, from a checkpoint on. It trusts nothing that it reads. */
#ifndef WAL_READER_H
#define WAL_READER_H

#include "wal/log_files.h"
#include "wal/records.h"

struct wal_frame {
    uint64_t epoch;
    uint64_t position, end;
    uint64_t time_ns;
    struct wal_records records; /* until the next call */
};

struct wal_reader {
    int dir_fd;
    uint64_t run;
    uint64_t epoch, position; /* of the next frame */
    bool found_part;          /* of that frame, when it was last looked for */
    uint64_t written_to;      /* if it is not 0, nothing is read ahead past it: that is yet to be written */

    int fd;
    struct log_file file;
    char *window; /* a part of that file */
    uint64_t window_position;
    size_t window_bytes;

    char *joined; /* the payloads of a frame that has several pieces */
    size_t joined_capacity;
};

struct wal_reader wal_reader_begin(int dir_fd, const struct wal_checkpoint *checkpoint);
void wal_reader_end(struct wal_reader *self);

/*
 * 1: the next frame, whole. 0: there is none, or only part of one; if the pool runs, a later call may find
 * it. -ENOENT, -EBADMSG or -EXDEV: the file in which the log goes on is missing, damaged, or another log's.
 */
int wal_reader_next(struct wal_reader *self, struct wal_frame *frame);

/* After 0, in a log that nobody is writing: -EBADMSG if a later frame shows that this is not its end. */
int wal_reader_check_end(struct wal_reader *self);

#endif
