/* beneath.h - opens a path that must not leave a directory, by ".." or by a symbolic link. */
#ifndef STORAGE_BENEATH_H
#define STORAGE_BENEATH_H

#include <stddef.h>

enum {
    MOST_LINKS = 40 /* in one path, as in the kernel */
};

/* As openat(), with mode 0666 for O_CREAT. Returns -1 and errno, which is EXDEV for a path that leaves. */
int beneath_open(int dir_fd, const char *path, int flags);
/* Spells the path with no link, "." or ".." in it. With `leaf`, the path ends in ".", and that takes its
 * place. */
int beneath_resolve(int dir_fd, const char *path, const char *leaf, char *to, size_t size);

#endif
