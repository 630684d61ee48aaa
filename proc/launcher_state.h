/* launcher_state.h - what the launcher's parts share. All of it is private to that process. */
#ifndef PROC_LAUNCHER_STATE_H
#define PROC_LAUNCHER_STATE_H

#include "proc/launcher.h"
#include "proc/pool.h"
#include "proc/protocol.h"
#include "proc/reclaim.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#define NO_SLOT UINT32_MAX

/* A connection, and the backend behind it if it has attached. */
struct peer {
    int socket; /* -1 once it has ended */
    int pidfd;
    uint32_t slot;
    uint64_t lease;       /* the byte of the segment that it has locked */
    uint64_t lease_check; /* when to look at that next */
    uint64_t lease_pause;
    uint64_t checkpoint; /* the request that it waits for, or 0 */
    bool awaits_stop, wants_pages_saved;
};

enum stage {
    STAGE_OPEN,
    STAGE_WRITING_OUT,
    STAGE_KEEPING_PAGES, /* writing out failed */
    STAGE_DISMISSING,
};

struct launcher {
    const struct launch *launch;
    const char *dir;
    struct pool pool;
    int segment_fd, lock_fd, listen_fd, signal_fd;

    struct peer *peers;
    struct pollfd *polls; /* see POLL_SIGNALS and those after it; a peer has two */
    uint32_t peer_count, peer_capacity;
    uint64_t leases;

    pid_t workers[MAX_WORKERS]; /* 0: to be started */
    uint64_t restart_after;
    int running_backends, failed_backends; /* of those that it forked */

    bool holds_lifelines;
    enum stage stage;
    uint64_t last_checkpoint; /* the request that writes the pool out */
    uint64_t look_again_at, kill_after;
    bool dropped_pages; /* by an immediate stop */
    struct first_error outcome;
    struct first_error ring_refusal; /* for the log, which opens later */

    /* What forked backends get back. */
    sigset_t caller_mask;
    struct sigaction caller_on_child;
    struct rlimit caller_files;
};

/* ---- directory.c ---- */

/* Sets *dir_fd to -1 if the directory does not exist yet. */
int directory_open(struct launcher *self, int *dir_fd);
int directory_make(struct launcher *self, int *dir_fd);
/* -EBUSY if a pool runs there. Waits for the workers of one whose launcher has died. */
int directory_lock(struct launcher *self, int dir_fd);
int directory_open_socket_and_log(struct launcher *self);
void directory_remove_socket(struct launcher *self);

/* ---- peers.c ---- */

enum {
    POLL_SIGNALS,
    POLL_LOCKS,
    POLL_LISTENER,
    POLL_PEERS
};

int peers_init(struct launcher *self);
/* Closes their descriptors, in the launcher at its end and in each of its children. */
void peers_free(struct launcher *self);
/* Fills in the polls. Returns their number, and lowers *deadline to when a lease is next due. */
nfds_t peers_prepare_poll(struct launcher *self, uint64_t *deadline);
void peers_handle_poll(struct launcher *self);
struct peer *peers_add(struct launcher *self, int socket);
/* Gives the peer a slot. Returns the descriptor that holds its lease. */
int peers_admit(struct launcher *self, struct peer *peer, enum role role, pid_t pid);
void peers_answer_checkpoints(struct launcher *self);
void peers_answer_stops(struct launcher *self, int status);

/* ---- children.c ---- */

int children_make_rings(struct launcher *self);
void children_free_rings(struct launcher *self);
int children_start_workers(struct launcher *self);
int children_start_backends(struct launcher *self);
/* Collects those that have ended; with `wait`, waits for every forked backend. */
void children_reap(struct launcher *self, bool wait);
bool children_has_workers(const struct launcher *self);
void children_kill_workers(const struct launcher *self);

/* ---- heir.c ---- */

/* For a worker whose launcher has died. Returns once the pool is written out, by this worker or another. */
void heir_take_over(struct pool *pool);

/* ---- launcher.c ---- */

void launcher_stop(struct launcher *self, bool immediate);

#endif
