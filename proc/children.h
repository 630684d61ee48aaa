/*
 * children.h - the processes that the launcher forks: workers, and pp_run's backends.
 *
 * Nothing here knows one kind of worker from another. Every slot between the backends' and the launcher's
 * is kept filled, with the role that member_worker_role() gives it. So is the WAL writer's, once there is a
 * log, and the publisher's or the follower's, with an object store. The exception is the I/O workers, whose
 * number a reload can change. Those that it adds have no ring, since the other processes could not reach one
 * made so late, and are never the heir.
 */
#ifndef PROC_CHILDREN_H
#define PROC_CHILDREN_H

#include "proc/change.h"
#include "proc/directory.h"
#include "proc/launcher.h"
#include "proc/peers.h"

#include <signal.h>
#include <sys/resource.h>

struct children {
    const struct launch *launch;
    struct pool *pool;

    /* What a child closes. */
    struct peers *peers;
    struct directory *directory;
    int *signal_fd;

    /* What forked backends get back. */
    sigset_t caller_mask;
    struct sigaction caller_on_child;
    struct rlimit caller_files;

    pid_t workers[MAX_OWN_SLOTS]; /* by slot, from max_backends on; 0 if there is none */
    uint64_t restart_after, kill_after;
    uint64_t io_workers_asked_at;
    int report_fd;                /* while the pool starts: where each worker says whether it can run */
    pid_t backends[MAX_BACKENDS]; /* by index; 0 once it has ended */
    int running_backends, failed_backends;
};

/* Forks one worker into a free slot. A deputy is not replaced when it ends. */
int children_start_worker(struct children *self, uint32_t slot, enum role role);
/* Returns once they all run, or with the reason why one cannot. */
int children_start_workers(struct children *self);
int children_start_backends(struct children *self);
/* Starts I/O workers, or has them finish and exit, until `count` run: see change.h. */
int children_keep_io_workers(struct children *self, uint32_t count, struct change_progress *progress);

/* Replaces workers, or kills dismissed ones, if it is time. Returns when to call it again. */
uint64_t children_tend(struct children *self);
/* Collects those that have ended; with `wait`, waits for them all. */
void children_reap(struct children *self, bool wait);
/* Tells the workers to exit. */
void children_dismiss(struct children *self);
bool children_has_workers(const struct children *self);

#endif
