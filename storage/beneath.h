/* beneath.h - opens a path that must not leave a directory, by ".." or by a symbolic link. */
#ifndef STORAGE_BENEATH_H
#define STORAGE_BENEATH_H

#include <stddef.h>

/* As openat(), with mode 0666 for O_CREAT. Returns -1 and errno, which is EXDEV for a path that leaves. */
int beneath_open(int dir_fd, const char *path, int flags);
/* Spells the path with no link, "." or ".." in it. With `leaf`, the path ends in ".", and that takes its
 * place. */
int beneath_resolve(int dir_fd, const char *path, const char *leaf, char *to, size_t size);
/* The same of a path whose last name, at the end of any links, need not exist. */
int beneath_resolve_new(int dir_fd, const char *path, char *to, size_t size);

#endif
