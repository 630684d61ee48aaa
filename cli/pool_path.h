/* pool_path.h - what a file that the user names is called in a pool. */
#ifndef CLI_POOL_PATH_H
#define CLI_POOL_PATH_H

#include <limits.h>

/* What follows the directory `dir` in a path from realpath(), or NULL if that lies elsewhere. */
const char *pool_path_within(const char *dir, const char *real_path);

/* `file` is relative to `dir` already, or absolute. -EXDEV if an absolute one does not lead into `dir`. */
int pool_path_find(const char *dir, const char *file, char path[PATH_MAX]);

#endif
