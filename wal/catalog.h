/*
 * catalog.h - which files are logged, whether or not the pool has them in its table.
 *
 * There can be any number of them, and any worker may ask. So each has a small file in pinpool.wal/logged,
 * named by a hash of its path. An entry for a file that does not exist means nothing. Each change is durable
 * on return, and can be repeated.
 */
#ifndef WAL_CATALOG_H
#define WAL_CATALOG_H

#include "wal/format.h"

#define CATALOG_DIRECTORY WAL_DIRECTORY "/logged"

bool catalog_exists(int dir_fd);
/* With the log's directory, unless they exist. It syncs neither. */
int catalog_make(int dir_fd);
bool catalog_has(int dir_fd, const char *path);
/* 1 if it has an entry, with the path and format; or 0. */
int catalog_find(int dir_fd, const char *path, struct wal_file *file);
/* Keeps the file's path and format. */
int catalog_add(int dir_fd, const struct wal_file *file);
int catalog_remove(int dir_fd, const char *path);
/* Brings it in line with a rename or an unlink that has been done. */
int catalog_follow(int dir_fd, const struct wal_names *names, bool is_rename);

/* Calls `visit` for each entry, until that returns an error. */
int catalog_list(int dir_fd, int (*visit)(void *arg, const struct wal_file *file), void *arg);

#endif
