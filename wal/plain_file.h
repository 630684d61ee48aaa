/* plain_file.h - a logged file's bytes on disk, in all its segments, for those who have no pool to go
 * through. */
#ifndef WAL_PLAIN_FILE_H
#define WAL_PLAIN_FILE_H

#include "wal/format.h"

#include <sys/types.h>

static inline uint64_t
plain_file_segment_of(const struct wal_file *file, uint64_t offset)
{
    return file->segment_bytes ? offset / file->segment_bytes : 0;
}

static inline uint64_t
plain_file_left_in_segment(const struct wal_file *file, uint64_t offset)
{
    return file->segment_bytes ? file->segment_bytes - offset % file->segment_bytes : UINT64_MAX;
}

/* One open segment. It turns to whichever is needed, and syncs one that it has written before it leaves it.
 */
struct plain_segment {
    const struct wal_file *file;
    uint64_t segment;
    int fd; /* -1 if it does not exist */
    bool is_unsynced;
};

#define NO_PLAIN_SEGMENT ((struct plain_segment){.fd = -1})

/* The range is within one segment. One is used for reading or for writing, but not for both. */
ssize_t plain_segment_read(struct plain_segment *self, int dir_fd, const struct wal_file *file, void *to,
                           size_t length, uint64_t offset);
int plain_segment_write(struct plain_segment *self, int dir_fd, const struct wal_file *file, const void *from,
                        size_t length, uint64_t offset);
int plain_segment_sync(struct plain_segment *self);
void plain_segment_close(struct plain_segment *self);

/* True only if the open segment is known to have nothing but zeros from `start` to `end`. */
bool plain_segment_is_hole(const struct plain_segment *self, uint64_t start, uint64_t end);

/* Opens its first segment for reading. -ENOENT unless its path leads to a file with its identity. */
int plain_file_open_if_same(int dir_fd, const struct wal_file *file);

struct plain_facts {
    uint64_t bytes;
    uint64_t changed_ns; /* the latest ctime of any segment */
};

/* `fd` is its first segment. */
int plain_file_measure_open(int dir_fd, const struct wal_file *file, int fd, struct plain_facts *facts);
int plain_file_measure(int dir_fd, const struct wal_file *file, struct plain_facts *facts);

/* Waits until the kernel has done a dead pool's writes to it. Gives its length, up to the first short
 * segment. */
int plain_file_examine(int dir_fd, const struct wal_file *file, struct wal_identity *identity,
                       uint64_t *bytes);

/* For both, segments that begin below `longest` may exist even if one before them does not. */

/* Only shortens it. Not synced. */
int plain_file_cut(int dir_fd, const struct wal_file *file, uint64_t bytes, uint64_t longest);
/* Gives it exactly that size, and syncs it with its name. */
int plain_file_settle(int dir_fd, const struct wal_file *file, uint64_t bytes, uint64_t longest);

#endif
