/* backend.h - a process, or thread, that uses the pool. */
#ifndef PROC_BACKEND_H
#define PROC_BACKEND_H

#include "proc/pool.h"
#include "proc/protocol.h"

struct pp_backend {
    struct pool pool;
    struct conversation conversation; /* keeps the socket open */
    /*
     * A mapping of the segment through a descriptor on which the launcher holds an OFD lock. Children do not
     * get it, so that lock lasts exactly as long as this address space: it is how an exec shows.
     */
    void *lease;
    bool owns_mapping;
    bool *detached; /* for pp_run to see, or NULL */
    uint64_t counters_at_start[COUNTERS];
};

int backend_attach(const char *dir, struct pp_backend **backend);
/*
 * Joins the pool as if the launcher had replied with `conversation`, which it takes over. `inherited` is the
 * launcher's view in a backend that it forked, or another thread's whose mapping is to be shared, or NULL.
 */
int backend_start(struct conversation *conversation, const struct pool *inherited,
                  struct pp_backend **backend);
void backend_detach(struct pp_backend *self);

#endif
