/*
 * segments.h - changes a file's length on disk.
 *
 * To keep S4 (measure.h) across a power cut, a change that crosses from one segment to another syncs in
 * between. Emptied segments stay, as others may have them open.
 */
#ifndef STORAGE_SEGMENTS_H
#define STORAGE_SEGMENTS_H

#include "storage/storage.h"

/* Does the file reach into a segment that holds nothing on disk yet? Growing it there takes a sync. */
bool segments_lacks_last(const struct storage *self, file_id file);

/* The rest are for a worker, under the file's claim, and can be run again after a death. */

/* Raises `disk_bytes` to `bytes`, with `reserve` taking the disk space too; or changes nothing. */
int segments_grow(struct storage *self, file_id file, uint64_t bytes, bool reserve);
/* Lowers `disk_bytes` to `bytes`. After a failure it tells how far that got. */
int segments_cut(struct storage *self, file_id file, uint64_t bytes);

struct removal {
    int dir_fd;
    const char *path;
    bool is_segmented;
    /* Called between two unlinks. A power cut that undid only the first would leave a segment past a gap. */
    int (*sync_directory)(void *arg, const char *path);
    void *arg;
};

/* Unlinks the last segment first. `remaining` counts those that a failure left. */
int segments_remove(const struct removal *removal, uint64_t *remaining);

#endif
