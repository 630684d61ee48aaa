/*
 * measure.h - measures a file on disk, all its segments together. A plain file is one segment.
 *
 * S4: every segment before the last one that holds bytes is full, after a power cut too.
 */
#ifndef STORAGE_MEASURE_H
#define STORAGE_MEASURE_H

#include "storage/storage.h"

struct file_survey {
    struct file_facts facts; /* bytes and changed_ns are of the whole */
    uint64_t segments;
};

/* Refuses a file that breaks S4 or its format. -ENOENT only if there is no trace of it. */
int measure_path(const struct storage *self, const char *path, unsigned format, struct file_survey *survey);
/* The same for a file in the table. -ESTALE if its name no longer leads to it. */
int measure_entry(const struct storage *self, file_id file, struct file_survey *survey);

#endif
