/*
 * segments.h - a file's shape on disk: measuring it, and changing its length. A plain file is one segment.
 *
 * S4: every segment before the last one that holds bytes is full, after a power cut too. So a change that
 * crosses from one segment to another syncs in between. Emptied segments stay, as others may have them open.
 */
#ifndef STORAGE_SEGMENTS_H
#define STORAGE_SEGMENTS_H

#include "storage/storage.h"

/* Refuses a file that breaks S4 or its format. -ENOENT only if there is no trace of it. */
int segments_survey(const struct storage *self, const char *path, unsigned format,
                    struct file_survey *survey);
/* The same for a file in the table. -ESTALE if its name no longer leads to it. */
int segments_survey_entry(const struct storage *self, file_id file, struct file_survey *survey);
bool segments_changed_outside(const struct storage *self, file_id file, const struct file_survey *survey);

/* Does the file reach into a segment that holds nothing on disk yet? Growing it there takes a sync. */
bool segments_lacks_last(const struct storage *self, file_id file);

/* The rest are for a worker, under the file's claim, and can be run again after a death. */

/* Raises `disk_bytes` to `bytes`, with `reserve` taking the disk space too; or changes nothing. */
int segments_grow(struct storage *self, file_id file, uint64_t bytes, bool reserve);
/* Lowers `disk_bytes` to `bytes`. After a failure it tells how far that got. */
int segments_cut(struct storage *self, file_id file, uint64_t bytes);
/* Unlinks the last segment first. `remaining` counts those that a failure left. */
int segments_remove(const struct storage *self, const char *path, bool segmented, uint64_t *remaining);

#endif
