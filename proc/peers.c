/*
 * peers.c - the launcher's connections: takes orders, hands out slots, and notices when a backend is gone.
 *
 * Two things prove that a backend can no longer touch the pool: its pidfd, and the end of its lease (see
 * backend.h). The end of its socket proves nothing, but is a good moment to look.
 */
#include "proc/launcher_state.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PEERS_WITHOUT_SLOTS = 256
};

#define SHORTEST_LEASE_PAUSE (100 * NS_PER_US)
#define LONGEST_LEASE_PAUSE (500 * NS_PER_MS)

int
peers_init(struct launcher *self)
{
    self->peer_capacity = self->pool.member.max_backends + PEERS_WITHOUT_SLOTS;
    self->peers = calloc(self->peer_capacity, sizeof *self->peers);
    self->polls = calloc(POLL_PEERS + 2 * (size_t) self->peer_capacity, sizeof *self->polls);
    return self->peers && self->polls ? 0 : fail_os(ENOMEM, "cannot start the pool");
}

static void
close_peer(struct peer *peer)
{
    descriptor_close(&peer->socket);
    descriptor_close(&peer->pidfd);
}

void
peers_free(struct launcher *self)
{
    while (self->peer_count > 0)
        close_peer(&self->peers[--self->peer_count]);
    free(self->peers);
    free(self->polls);
    self->peers = NULL;
    self->polls = NULL;
}

struct peer *
peers_add(struct launcher *self, int socket)
{
    struct peer *peer = &self->peers[self->peer_count++];

    *peer = (struct peer){.socket = socket, .pidfd = -1, .slot = NO_SLOT};
    return peer;
}

static struct flock
lease_range(const struct peer *peer)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = (off_t) peer->lease, .l_len = 1};
}

static bool
lease_has_ended(const struct launcher *self, const struct peer *peer)
{
    struct flock range = lease_range(peer);

    return fcntl(self->segment_fd, F_OFD_GETLK, &range) == 0 && range.l_type == F_UNLCK;
}

/* `gone` must have been learnt before this looks at the role: a backend may detach and then exit. */
static void
free_slot_if_over(struct launcher *self, struct peer *peer, bool gone)
{
    struct pool *pool = &self->pool;

    if (word_load(&pool->member.slots[peer->slot].role) == ROLE_LEFT) {
        aio_reclaim(&pool->aio, peer->slot);
    } else if (gone) {
        pool_reclaim(pool, peer->slot, "ended without detaching");
        member_count(&pool->member, COUNT_BACKENDS_RECLAIMED, 1);
    } else {
        return;
    }
    member_free_slot(&pool->member, peer->slot);
    peer->slot = NO_SLOT;
    close_peer(peer);
}

static void
watch_backend(struct launcher *self, struct peer *peer, bool hung_up, bool exited)
{
    uint64_t now = clock_now();

    if (hung_up) {
        descriptor_close(&peer->socket);
        peer->lease_pause = SHORTEST_LEASE_PAUSE;
        peer->lease_check = now;
    }
    if (!exited && now >= peer->lease_check) {
        exited = lease_has_ended(self, peer);
        peer->lease_check = now + peer->lease_pause;
        peer->lease_pause = min_u64(2 * peer->lease_pause, LONGEST_LEASE_PAUSE);
    }
    free_slot_if_over(self, peer, exited);
}

/* The lowest, as that keeps the stripes few; but not one whose last occupant left a sync to wait behind. */
static uint32_t
choose_slot(const struct aio *aio)
{
    uint32_t chosen = NO_SLOT;

    for (uint32_t slot = 0; slot < aio->member->max_backends; slot++) {
        if (word_load(&aio->member->slots[slot].role) != ROLE_FREE)
            continue;
        if (aio_finished(aio, aio_current(aio, slot * aio->slot_handles)))
            return slot;
        chosen = slot;
    }
    return chosen;
}

int
peers_admit(struct launcher *self, struct peer *peer, enum role role, pid_t pid)
{
    struct member *member = &self->pool.member;
    uint32_t slot = choose_slot(&self->pool.aio);

    for (struct peer *other = self->peers; slot == NO_SLOT && other < self->peers + self->peer_count;
         other++) {
        uint32_t held = other->slot;

        if (held != NO_SLOT)
            free_slot_if_over(self, other, lease_has_ended(self, other));
        if (other->slot == NO_SLOT)
            slot = held;
    }
    if (slot == NO_SLOT)
        return fail(EUSERS, "too many backends: max_backends is %u", member->max_backends);

    peer->lease = self->leases++;

    struct flock range = lease_range(peer);
    int lease = descriptor_reopen(self->segment_fd, O_RDWR);

    if (lease < 0 || fcntl(lease, F_OFD_SETLK, &range) != 0) {
        int status = fail_errno("the launcher cannot take another backend");

        descriptor_close(&lease);
        return status;
    }
    member_prepare_slot(member, slot, role, pid);
    peer->slot = slot;
    peer->lease_pause = LONGEST_LEASE_PAUSE;
    /* On a common beat, so that many idle backends wake the launcher no more often than one. */
    peer->lease_check = round_up(clock_now() + 1, LONGEST_LEASE_PAUSE);
    return lease;
}

/* A failure's message is this thread's last. Only a backend's connection outlasts its reply. */
static void
reply(struct peer *peer, int status, const int *fds, size_t fd_count)
{
    struct reply_message message = {.status = status, .slot = peer->slot};

    (void) snprintf(message.message, sizeof message.message, "%s", status < 0 ? error_message() : "");
    if (message_send(peer->socket, &message, sizeof message, fds, fd_count) < 0 || peer->slot == NO_SLOT)
        close_peer(peer);
    peer->checkpoint = 0;
    peer->awaits_stop = false;
}

static void
answer_with_segment(struct launcher *self, struct peer *peer, enum order order, pid_t pid)
{
    int fd;

    if (order == ORDER_INSPECT) {
        fd = descriptor_reopen(self->segment_fd, O_RDONLY);
        fd = fd < 0 ? fail_errno("the launcher cannot share the pool") : fd;
    } else {
        fd = self->stage == STAGE_OPEN ? peers_admit(self, peer, ROLE_ATTACHED, pid)
                                       : member_fail_closed(&self->pool.member);
    }
    if (fd < 0) {
        reply(peer, fd, NULL, 0);
        return;
    }
    reply(peer, 0, (int[]){order == ORDER_INSPECT ? fd : self->segment_fd, fd},
          order == ORDER_INSPECT ? 1 : 2);
    close(fd);
}

static void
take_order(struct launcher *self, struct peer *peer)
{
    struct order_message request = {0};
    struct ucred who = {.uid = (uid_t) -1};
    int fds[MESSAGE_FDS];
    ssize_t length = message_receive(peer->socket, &request, sizeof request, fds, MSG_DONTWAIT);
    int error = length < 0 ? errno : 0;

    peer->pidfd = fds[0];
    descriptor_close(&fds[1]);
    getsockopt(peer->socket, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who});

    if (error == EMFILE)
        reply(peer, fail_os(EMFILE, "the launcher cannot take another backend"), NULL, 0);
    else if (length != sizeof request || peer->checkpoint || peer->awaits_stop)
        close_peer(peer);
    else if (who.uid != geteuid() && who.uid != 0)
        reply(peer, fail(EACCES, "the pool belongs to another user"), NULL, 0);
    else if (request.order > ORDER_STOP_IMMEDIATE ||
             (request.order <= ORDER_INSPECT && request.version != PROTOCOL_VERSION))
        reply(peer, fail(EPROTO, "the pool's launcher is from another pinpool (" PP_VERSION ")"), NULL, 0);
    else if (request.order <= ORDER_INSPECT)
        answer_with_segment(self, peer, request.order, who.pid);
    else if (request.order == ORDER_CHECKPOINT && self->stage != STAGE_OPEN)
        reply(peer, member_fail_closed(&self->pool.member), NULL, 0);
    else if (request.order == ORDER_CHECKPOINT)
        peer->checkpoint = checkpoint_request(&self->pool.member, self->pool.board);
    else {
        launcher_stop(self, request.order == ORDER_STOP_IMMEDIATE);
        peer->awaits_stop = true;
        peer->wants_pages_saved = request.order == ORDER_STOP;
    }
}

void
peers_answer_checkpoints(struct launcher *self)
{
    const struct checkpoint_board *board = self->pool.board;
    uint64_t done = word_load(&board->done);

    for (struct peer *peer = self->peers; peer < self->peers + self->peer_count; peer++)
        if (peer->checkpoint && peer->checkpoint <= done)
            reply(peer, checkpoint_outcome(board), NULL, 0);
}

void
peers_answer_stops(struct launcher *self, int status)
{
    struct first_error outcome = {0};

    first_error_note(&outcome, status);
    for (struct peer *peer = self->peers; peer < self->peers + self->peer_count; peer++) {
        if (peer->awaits_stop && peer->wants_pages_saved && self->dropped_pages)
            reply(peer, fail(ECANCELED, "an immediate stop overtook this one, and dropped the dirty pages"),
                  NULL, 0);
        else if (peer->awaits_stop)
            reply(peer, first_error_raise(&outcome), NULL, 0);
    }
}

nfds_t
peers_prepare_poll(struct launcher *self, uint64_t *deadline)
{
    struct pollfd *poll = self->polls + POLL_PEERS;
    uint32_t kept = 0;

    for (const struct peer *peer = self->peers; peer < self->peers + self->peer_count; peer++) {
        if (peer->socket < 0 && peer->slot == NO_SLOT)
            continue;
        if (peer->slot != NO_SLOT)
            *deadline = min_u64(*deadline, peer->lease_check);
        *poll++ = (struct pollfd){.fd = peer->socket, .events = POLLIN};
        *poll++ = (struct pollfd){.fd = peer->pidfd, .events = POLLIN};
        self->peers[kept++] = *peer;
    }
    self->peer_count = kept;
    self->polls[POLL_LISTENER] =
        (struct pollfd){.fd = kept < self->peer_capacity ? self->listen_fd : -1, .events = POLLIN};
    return (nfds_t) (poll - self->polls);
}

/* Deaths come first, so that their slots are there for those who attach. */
void
peers_handle_poll(struct launcher *self)
{
    const struct pollfd *polls = self->polls + POLL_PEERS;

    for (size_t i = 0; i < self->peer_count; i++)
        if (self->peers[i].slot != NO_SLOT)
            watch_backend(self, &self->peers[i], polls[2 * i].revents, polls[2 * i + 1].revents & POLLIN);
    for (size_t i = 0; i < self->peer_count; i++)
        if (self->peers[i].slot == NO_SLOT && self->peers[i].socket >= 0 && polls[2 * i].revents)
            take_order(self, &self->peers[i]);
    if (self->polls[POLL_LISTENER].revents) {
        int socket = accept4(self->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (socket >= 0)
            peers_add(self, socket);
        else if (errno == EMFILE || errno == ENFILE)
            clock_sleep(NS_PER_MS); /* the listener stays ready, and we would spin */
    }
}
