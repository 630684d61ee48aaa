/* admission.h - may this pool have the part in a bucket that its settings give it? Asked before it opens. */
#ifndef PROC_ADMISSION_H
#define PROC_ADMISSION_H

#include "shmem/settings.h"
#include "wal/format.h"

/*
 * The directory is locked, and recovered to `checkpoint`. A writer claims the bucket. One that has published
 * there before may start while the store is out of reach.
 */
int admission_check(int dir_fd, const struct settings *settings, const struct wal_checkpoint *checkpoint);

#endif
