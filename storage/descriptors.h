/* descriptors.h - each process's cache of open segments, so that the pool may have more files than it may. */
#ifndef STORAGE_DESCRIPTORS_H
#define STORAGE_DESCRIPTORS_H

#include "storage/storage.h"

enum access {
    ACCESS_READ,     /* direct under io_direct */
    ACCESS_WRITE,    /* likewise. Workers only. */
    ACCESS_BUFFERED, /* for changing the length, syncing, and writing a partial last page. Workers only. */
};

/* Where a block lives. The descriptor is good until this process next asks the cache for another. */
struct place {
    int fd;
    uint64_t offset;
};

int descriptors_init(struct storage *self);
void descriptors_free(struct storage *self);

/* False in a backend that does not have the file open, or that has promised PP_NO_FD. */
bool descriptors_may_open(const struct storage *self, file_id file);
/* -ESTALE if the file's name no longer leads to it. */
int descriptors_get(struct storage *self, file_id file, uint64_t segment, enum access access);
int descriptors_locate(struct storage *self, file_id file, pp_block block, enum access access,
                       struct place *place);
/* A descriptor that is not cached, and which the caller closes. */
int descriptors_open(const struct storage *self, file_id file, uint64_t segment, int flags);
/* An O_PATH descriptor of the first segment, which the caller closes, and the name that led to it. */
int descriptors_probe(const struct storage *self, file_id file, char path[PATH_BYTES]);
/* The same, for those who want only the name, or to know that there is one. */
int descriptors_find_name(const struct storage *self, file_id file, char path[PATH_BYTES]);

void descriptors_close_file(struct storage *self, file_id file);
/* Before long work on one file. Keeps those whose close() might hang. */
void descriptors_close_others(struct storage *self, file_id file);
/* Cheap when there are none. */
void descriptors_close_stale(struct storage *self);
bool descriptors_may_be_stale(const struct storage *self);
/* Wakes the workers to close their stale descriptors, which hold a flock and an unlinked file's space. */
void descriptors_recall_stale(struct storage *self);

#endif
