/*
 * no_fd.h - the files that this process must never close, since closing any descriptor of a file drops the
 * process's POSIX locks on it. Those locks belong to the process, and so does this list.
 */
#ifndef STORAGE_NO_FD_H
#define STORAGE_NO_FD_H

#include "storage/path.h"

int no_fd_add(const struct file_identity *identity);
bool no_fd_contains(const struct file_identity *identity);
/* Closes a descriptor of that file, or leaves it open for good if the file is on the list. */
void no_fd_close(int fd, const struct file_identity *identity);

#endif
