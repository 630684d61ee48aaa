/*
 * fences.h - links by which a client keeps other programs from its logged files while those may be
 * incomplete. The client puts them up and takes them down. The pool only clears away those of clients that
 * never did. docs/formats.md has the layout.
 */
#ifndef WAL_FENCES_H
#define WAL_FENCES_H

#include <stdbool.h>

#define FENCES_DIRECTORY "pinpool.fences"

/* Is `path`, from `at_fd`, a fence of the pool in `dir_fd`? */
bool fence_is_at(int dir_fd, int at_fd, const char *path);
/* For when every logged file is whole on disk, with nothing to replay. One that is missed only stays up. */
void fences_remove_all(int dir_fd);

#endif
