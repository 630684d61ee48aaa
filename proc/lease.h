/*
 * lease.h - shows the launcher that a backend's address space has ended, which is how an exec is noticed.
 *
 * The launcher takes an OFD lock through a new open file description, and gives that away. The backend maps
 * it, closes it, and keeps the mapping from its children. So the lock lasts exactly as long as the backend
 * can touch the pool, whatever the program does to its descriptors.
 */
#ifndef PROC_LEASE_H
#define PROC_LEASE_H

#include <stdbool.h>
#include <stdint.h>

struct lease {
    uint64_t byte; /* which one is locked */
    int own_fd;    /* the file that it is in, or -1 for the segment */
};

/* For the launcher. No two leases may have the same `byte`. Returns the descriptor to give away. */
int lease_grant(struct lease *self, int segment_fd, uint64_t byte);
bool lease_has_ended(const struct lease *self, int segment_fd);
void lease_forget(struct lease *self);

/* For the backend, which ends the lease by unmapping *mapping. That may be set after a failure too. */
int lease_take(int fd, void **mapping);

#endif
