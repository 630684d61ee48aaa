/* pool.h - the whole segment, and one process's view of all its layers. */
#ifndef PROC_POOL_H
#define PROC_POOL_H

#include "remote/state.h"
#include "shmem/segment.h"
#include "worker/checkpoint.h"

/* The launcher writes it before anyone else can see the segment, and only `report` afterwards. */
struct pool_header {
    uint64_t shape; /* first in every release: until it matches, nothing else here can be read */
    uint64_t fingerprint;
    uint64_t started_ns;
    uint64_t incarnation;
    struct settings settings;
    bool huge_pages, clean_start;
    struct settings_report report;
};

/* It points into itself, so it cannot be copied. */
struct pool {
    struct bufmgr bufmgr;
    struct member member;
    struct storage storage;
    struct aio aio;
    struct wal wal;
    struct checkpoint_board *board;
    struct remote_state *remote;
    struct lifeline *succession; /* held by the worker that takes over from a dead launcher */
    struct pool_header *header;
    struct segment segment;
    struct layout layout;
};

/* Returns the segment's descriptor. Decides max_shared_buffers and shared_memory_type, if they are auto. */
int pool_create(struct pool *self, struct settings *settings);
/* -EPROTO, with no message, if this build would lay the segment out differently. */
int pool_bind(struct pool *self, const struct segment *segment);
/* `fd` may be -1, for backing_bytes(). */
struct backing pool_backing(const struct pool *self, int fd);
/* The memory that it has now, without the annex. */
uint64_t pool_memory_bytes(const struct pool *self);
/* For those who will join it. */
int pool_map_annex(struct pool *self, int fd);

/* Takes up a slot that the launcher has prepared. The caller has set storage.dir_fd, and aio.rings if any. */
int pool_join(struct pool *self, uint32_t slot);
/* Frees what pool_join() allocated, even after its failure, and touches nothing shared. */
void pool_leave(struct pool *self);

/* Once the gate is down: stops the commits that are past it, and tells the sleepers. */
void pool_finish_closing(struct pool *self);

#endif
