/*
 * witness.h - learns how a dead worker's fsync ended.
 *
 * Before it syncs, a worker opens the file a second time, and leaves that descriptor in a socket which
 * outlives it. The kernel owes this witness a report of its own of any failed write-back.
 */
#ifndef STORAGE_WITNESS_H
#define STORAGE_WITNESS_H

#include "storage/storage.h"

/* What is being synced: a file as of one generation, or a directory if `file` is NO_FILE. */
struct subject {
    uint64_t generation;
    uint64_t file;
};

/* The launcher makes the sockets before it forks, a deputy's only when needed. Backends close them. */
int witness_open_sockets(struct storage *self);
int witness_open_sockets_of(struct storage *self, uint32_t slot);
void witness_close_sockets(struct storage *self);

/* fdatasync(), or fsync() for a directory; and the other if that one is refused. Returns an errno. */
int witness_sync_descriptor(int fd, bool directory);
/* Is that errno a system call filter's answer? It then says nothing about the data. */
bool witness_is_refusal(int error);

/* For the syncer. The caller keeps `fd`. A failure has no message. */
int witness_post(const struct storage *self, struct subject subject, int fd);
void witness_dismiss(const struct storage *self, uint32_t slot);

/* For whoever reclaims the slot. */

/* After witness_ask(): false in an heir that could not get that deputy's socket. */
bool witness_can_be_asked(const struct storage *self, uint32_t slot);
/* 0, or the errno with which the sync of *subject has failed. */
int witness_ask(const struct storage *self, uint32_t slot, struct subject *subject);
/* Once its answer is on record. */
void witness_close_case(const struct storage *self, uint32_t slot);

#endif
