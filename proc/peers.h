/*
 * peers.h - the launcher's connections: hands out slots, and notices when a backend is gone.
 *
 * Two things prove that a backend can no longer touch the pool: its pidfd, and the end of its lease (see
 * lease.h). The end of its socket proves nothing, but is a good moment to look.
 */
#ifndef PROC_PEERS_H
#define PROC_PEERS_H

#include "proc/lease.h"
#include "proc/pool.h"
#include "proc/protocol.h"

#include <poll.h>

#define NO_SLOT UINT32_MAX

/* A connection, and the backend behind it if it has attached. */
struct peer {
    int socket; /* -1 once it has ended */
    int pidfd;
    bool has_spoken; /* it has no slot, and its socket has an order in it, or has ended */
    uint32_t slot;
    struct lease lease;
    uint64_t lease_check; /* when to look at that next */
    uint64_t lease_pause;

    /* What it waits to hear of. */
    uint64_t checkpoint; /* a request, or 0 */
    bool awaits_stop, wants_pages_saved, awaits_reload;
    uint64_t changes; /* the settings that its reload changes */
};

struct peers {
    struct pool *pool;
    int segment_fd;
    struct peer *list;
    uint32_t count, capacity;
    uint64_t admissions; /* so far: it numbers the leases */
    uint64_t deaf_until; /* after accept() has failed */
};

enum {
    POLLS_PER_PEER = 2
};

/* The caller has set `pool` and `segment_fd`. */
int peers_init(struct peers *self);
/* Closes every descriptor, in the launcher at its end and in each of its children. */
void peers_free(struct peers *self);

struct peer *peers_add(struct peers *self, int socket);
/* Is the listener worth polling? If it will be later, this lowers *deadline. */
bool peers_can_accept(const struct peers *self, uint64_t *deadline);
void peers_accept(struct peers *self, int listen_fd);
/* Gives the peer a slot. Returns the descriptor that holds its lease. */
int peers_admit(struct peers *self, struct peer *peer, enum role role, pid_t pid);

/* The message of a failure or a note is this thread's last. Only a backend's connection outlasts its reply.
 */
void peer_reply(struct peer *peer, int status, const int *fds, size_t fd_count);
/* A success that has more to say. */
void peer_reply_with(struct peer *peer, struct fields *fields);
void peer_close(struct peer *peer);

/* Fills in the polls. Returns their number, and lowers *deadline to when a lease is next due. */
nfds_t peers_prepare_poll(struct peers *self, struct pollfd *polls, uint64_t *deadline);
/* Frees the slots of backends that are gone, and sets `has_spoken`. */
void peers_handle_poll(struct peers *self, const struct pollfd *polls);

#endif
