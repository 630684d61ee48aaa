/*
 * descriptor.h - file descriptors, in a table that belongs to the host program.
 *
 * Between two calls a program may close any descriptor, or put another file under its number. So one that
 * the library keeps carries a tag, and is used or closed only while the tag is still there. For a file or a
 * directory the tag is its position, which pread() never moves. A socket or a ring has an inode of its own.
 */
#ifndef BASE_DESCRIPTOR_H
#define BASE_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>

/* Closes *fd unless it is -1, and makes it so. */
void descriptor_close(int *fd);

/*
 * Moves a new descriptor off 0, 1 and 2, where the program's next message to a closed stderr would reach it.
 * Passes -1 through. If there is no room it closes `fd`, and returns -1 and errno.
 */
int descriptor_lift(int fd);

/* For a process of our own: puts /dev/null on whichever of 0, 1 and 2 is closed, so that nothing need be
 * lifted. */
void descriptor_fill_standard(void);

/* Opens the same file afresh through /proc: a description of its own. Returns -1 and errno. */
int descriptor_reopen(int fd, int flags);

struct kept_descriptor {
    int fd;            /* -1 if there is none, or it was lost */
    uint32_t position; /* 0 if it cannot seek, and is known by these two: */
    uint64_t device, inode;
};

#define NO_DESCRIPTOR ((struct kept_descriptor){.fd = -1})

/* Tags a descriptor whose open file description is this process's alone. `fd` may be -1. */
struct kept_descriptor descriptor_keep(int fd);
/* Its number, or -1 if the program has taken that away. Costs one system call. */
int descriptor_recall(struct kept_descriptor *kept);
/* Closes it if it is still ours. */
void descriptor_discard(struct kept_descriptor *kept);

#endif
