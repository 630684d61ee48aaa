/* backend.h - a process, or thread, that uses the pool. */
#ifndef PROC_BACKEND_H
#define PROC_BACKEND_H

#include "proc/pool.h"
#include "proc/protocol.h"

struct pp_backend {
    struct pool pool;
    struct kept_descriptor socket; /* its end tells the launcher to look; losing it does no harm */
    void *lease;                   /* see lease.h */
    bool owns_mapping;
    bool ends_the_pool; /* it is pid 1, and uses a pool that may be in its own namespace */
    bool *detached;     /* for pp_run to see, or NULL */
    uint64_t counters_at_start[COUNTERS];
};

int backend_attach(const char *dir, struct pp_backend **backend);
int backend_attach_or_start(const char *dir, const char *const settings[], struct pp_backend **backend);
/*
 * Joins the pool as if the launcher had replied with `conversation`, which it takes over. `inherited` is the
 * launcher's view in a backend that it forked, or another thread's whose mapping is to be shared, or NULL.
 */
int backend_start(struct conversation *conversation, const struct pool *inherited,
                  struct pp_backend **backend);
/* Asks the launcher for the socket on which to hear the bell (shmem/bell.h), and returns it. */
int backend_fetch_bell(struct pp_backend *self);
void backend_detach(struct pp_backend *self);

#endif
