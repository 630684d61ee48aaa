/*
 * log_files.h - the files in pinpool.wal. `dir_fd` is always the pool's directory.
 *
 * A file is filled with zeros, or is an old one, before it gets its name. So writing a frame changes no
 * metadata, and cannot find the disk full.
 */
#ifndef WAL_LOG_FILES_H
#define WAL_LOG_FILES_H

#include "wal/format.h"

struct log_file {
    uint64_t position;
    uint64_t bytes; /* without its header's block */
};

struct log_files {
    struct log_file *files; /* by position; the caller frees it */
    size_t count, capacity;
};

enum {
    LOG_FILE_NAME_BYTES = sizeof WAL_DIRECTORY + 32
};

static inline uint64_t
log_file_end(const struct log_file *file)
{
    return file->position + file->bytes;
}

/* From the pool's directory. Returns `name`. */
const char *log_file_name(char name[LOG_FILE_NAME_BYTES], uint64_t position);

int log_files_list(int dir_fd, struct log_files *list);
/* Returns a descriptor, and sets file->bytes. -EBADMSG if it is damaged, -EXDEV if it is of another run. */
int log_file_open(int dir_fd, uint64_t run, struct log_file *file, int flags);
/* Makes it out of `spare`, which is as long, or anew if that is NULL. The directory is not synced. */
int log_file_add(int dir_fd, uint64_t run, const struct log_file *file, const struct log_file *spare);
/* What a log_file_add() that was cut off has left. Nothing reads it. */
void log_file_remove_unfinished(int dir_fd);

/* -EXDEV if any is of another run. */
int log_files_check_own(int dir_fd, uint64_t run);
/* Durably. */
int log_files_remove_all(int dir_fd);

#endif
