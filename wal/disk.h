/* disk.h - whole reads, whole writes and syncs, with messages. Each `name` is only for those. */
#ifndef WAL_DISK_H
#define WAL_DISK_H

#include "wal/format.h"

#include <dirent.h>
#include <sys/types.h>

/* Returns how many bytes there were: fewer only at the end of the file. */
ssize_t disk_read(int fd, void *to, size_t length, uint64_t offset, const char *name);
int disk_write(int fd, const void *from, size_t length, uint64_t offset, const char *name);
int disk_sync(int fd, const char *name);
/* `dir_fd` may be O_PATH. */
int disk_sync_directory(int dir_fd, const char *path);
/* The directory that holds `path`, which must stay beneath `dir_fd`. */
int disk_sync_parent(int dir_fd, const char *path);
/* Gives a file of the pool's own new contents, durably, by way of NAME.new. After a failure it has either. */
int disk_replace(int dir_fd, const char *name, const void *contents, size_t bytes);

/* Returns a descriptor. The log's own directories may be links to anywhere. */
int disk_open_directory(int dir_fd, const char *path);
/* Calls `visit` with each name in it, until that returns an error. */
int disk_list(int dir_fd, const char *path, int (*visit)(void *arg, int fd, const char *name), void *arg);
int disk_identify(int dir_fd, const char *path, struct wal_identity *identity);

#endif
