/* limits.h - how long a file may become. What lies beyond could never be written, so it is never accepted. */
#ifndef STORAGE_LIMITS_H
#define STORAGE_LIMITS_H

#include "storage/storage.h"

/* For the worker that opens the file for writing: asks the file system behind `fd`, once for each entry. */
void limits_ask_file_system(struct storage *self, file_id file, int fd);
/* For that worker too, at each such open, since RLIMIT_FSIZE may have changed. */
void limits_update(struct storage *self, file_id file);

/* -EFBIG unless the file can be given that many bytes now, and be written up to there. */
int limits_check(const struct storage *self, file_id file, uint64_t bytes);

#endif
