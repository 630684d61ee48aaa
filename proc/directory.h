/* directory.h - the launcher's hold on its directory: the lock, the socket and the log. */
#ifndef PROC_DIRECTORY_H
#define PROC_DIRECTORY_H

#include "shmem/member.h"

/* An empty file. It is there from a pool's start until a clean stop, so it outlives any other end. */
#define IN_USE_NAME "pinpool.running"

struct directory {
    const char *path; /* as it was at the start: for messages */
    int fd;           /* O_PATH */
    int lock_fd, listen_fd;
    uint64_t socket_inode;
    uint64_t next_look;
    uint32_t misses; /* looks in a row that have not found the socket */
    bool is_removed, is_marked;
};

/* Leaves `fd` at -1 if the directory does not exist yet. */
int directory_open(struct directory *self);
int directory_make(struct directory *self);
/* -EBUSY if a pool runs there. Waits for the workers of one whose launcher has died. */
int directory_lock(struct directory *self);
int directory_open_socket_and_log(struct directory *self, struct member *member);
void directory_remove_socket(struct directory *self);

/*
 * While the descriptor that this returns is open, no pool is started on demand in `path`. It is for a
 * restart, which a program that reconnects would otherwise overtake, with settings of its own.
 */
int directory_reserve(const char *path);
bool directory_is_reserved(const char *path);
/* True if we are root, and the last pool in `path` was `owner`'s, who could not use one of ours. */
bool directory_is_anothers(const char *path, uid_t *owner);

bool directory_was_left_clean(const struct directory *self);
int directory_mark_in_use(struct directory *self);
void directory_mark_clean(const struct directory *self);

bool directory_is(const struct directory *self, uint64_t device, uint64_t inode);
/* Makes the socket again if it is gone, or sets `is_removed`. Returns when to call it again. */
uint64_t directory_tend(struct directory *self, const struct member *member);
/* After the log has been renamed, starts a new one. The workers follow with their next line. */
void directory_reopen_log(const struct directory *self, const struct member *member);

#endif
