/* directory.h - the launcher's hold on its directory: the lock, the socket and the log. */
#ifndef PROC_DIRECTORY_H
#define PROC_DIRECTORY_H

#include "shmem/member.h"

struct directory {
    const char *path; /* as it was at the start: for messages */
    int fd;           /* O_PATH */
    int lock_fd, listen_fd;
};

/* Leaves `fd` at -1 if the directory does not exist yet. */
int directory_open(struct directory *self);
int directory_make(struct directory *self);
/* -EBUSY if a pool runs there. Waits for the workers of one whose launcher has died. */
int directory_lock(struct directory *self);
int directory_open_socket_and_log(struct directory *self, struct member *member);
void directory_remove_socket(struct directory *self);

#endif
