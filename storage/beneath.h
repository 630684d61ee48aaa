/* beneath.h - opens a path that must not leave a directory, by ".." or by a symbolic link. */
#ifndef STORAGE_BENEATH_H
#define STORAGE_BENEATH_H

/* As openat(), with mode 0666 for O_CREAT. Returns -1 and errno, which is EXDEV for a path that leaves. */
int beneath_open(int dir_fd, const char *path, int flags);

#endif
