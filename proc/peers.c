/* peers.c - the launcher's connections, and the backends behind them. */
#include "proc/peers.h"

#include "proc/reclaim.h"
#include "shmem/bell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PEERS_WITHOUT_SLOTS = 256,
    ACCEPT_PAUSE_MS = 20,
    MESSAGES_IN_A_TURN = 64
};

#define SHORTEST_LEASE_PAUSE (100 * NS_PER_US)
#define LONGEST_LEASE_PAUSE (500 * NS_PER_MS)

int
peers_init(struct peers *self)
{
    self->capacity = self->pool->member.max_backends + PEERS_WITHOUT_SLOTS;
    self->list = calloc(self->capacity, sizeof *self->list);
    if (!self->list)
        return fail_os(ENOMEM, "cannot start the pool");

    /* A pool that could admit nobody should not start. */
    struct lease trial;
    int fd = lease_grant(&trial, self->segment_fd, 0);

    if (fd < 0)
        return fd;
    close(fd);
    lease_forget(&trial);
    return 0;
}

void
peer_close(struct peer *peer)
{
    descriptor_close(&peer->socket);
    descriptor_close(&peer->pidfd);
}

void
peers_free(struct peers *self)
{
    for (; self->count > 0; self->count--) {
        peer_close(&self->list[self->count - 1]);
        lease_forget(&self->list[self->count - 1].lease);
    }
    free(self->list);
    self->list = NULL;
    descriptor_close(&self->segment_fd);
}

struct peer *
peers_add(struct peers *self, int socket)
{
    struct peer *peer = &self->list[self->count++];

    *peer = (struct peer){.socket = socket, .pidfd = -1, .slot = NO_SLOT, .lease.own_fd = -1};
    return peer;
}

/* `gone` must have been learnt before this looks at the role: a backend may detach and then exit. */
static void
free_slot_if_over(struct peers *self, struct peer *peer, bool gone)
{
    struct pool *pool = self->pool;

    if (word_load(&pool->member.slots[peer->slot].role) == ROLE_LEFT) {
        aio_reclaim(&pool->aio, peer->slot);
    } else if (gone) {
        pool_reclaim(pool, peer->slot, "ended without detaching");
        member_count(&pool->member, COUNT_BACKENDS_RECLAIMED, 1);
        segment_disown(&pool->segment); /* the pages in which we have just undone edits */
    } else {
        return;
    }
    member_free_slot(&pool->member, peer->slot);
    peer->slot = NO_SLOT;
    lease_forget(&peer->lease);
    peer_close(peer);
}

static void
watch_backend(struct peers *self, struct peer *peer, bool hung_up, bool exited)
{
    uint64_t now = clock_now();

    if (hung_up) {
        descriptor_close(&peer->socket);
        peer->lease_pause = SHORTEST_LEASE_PAUSE;
        peer->lease_check = now;
    }
    if (!exited && now >= peer->lease_check) {
        exited = lease_has_ended(&peer->lease, self->segment_fd);
        peer->lease_check = now + peer->lease_pause;
        peer->lease_pause = min_u64(2 * peer->lease_pause, LONGEST_LEASE_PAUSE);
    }
    free_slot_if_over(self, peer, exited);
}

/* The lowest, which keeps slots_used low; but not one whose last occupant left a sync to wait behind. */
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
peers_admit(struct peers *self, struct peer *peer, enum role role, pid_t pid)
{
    struct member *member = &self->pool->member;
    uint32_t slot = choose_slot(&self->pool->aio);

    for (struct peer *other = self->list; slot == NO_SLOT && other < self->list + self->count; other++) {
        uint32_t held = other->slot;

        if (held != NO_SLOT)
            free_slot_if_over(self, other, lease_has_ended(&other->lease, self->segment_fd));
        if (other->slot == NO_SLOT)
            slot = held;
    }
    if (slot == NO_SLOT)
        return fail(EUSERS, "too many backends: max_backends is %u", member->max_backends);

    int lease = lease_grant(&peer->lease, self->segment_fd, ++self->admissions);

    if (lease < 0)
        return lease;
    member_prepare_slot(member, slot, role, pid);
    peer->slot = slot;
    peer->lease_pause = LONGEST_LEASE_PAUSE;
    /* On a common beat, so that many idle backends wake the launcher no more often than one. */
    peer->lease_check = round_up(clock_now() + 1, LONGEST_LEASE_PAUSE);
    return lease;
}

static void
send_reply(struct peer *peer, int status, struct fields *fields, const int *fds, size_t fd_count)
{
    struct reply_message message = {.status = status, .slot = peer->slot};

    (void) snprintf(message.message, sizeof message.message, "%s", status != 0 ? error_message() : "");
    fields_add(fields, "release", PP_VERSION);
    memcpy(message.fields, fields->text, fields->bytes);

    ssize_t sent = message_send(peer->socket, &message,
                                offsetof(struct reply_message, fields) + fields->bytes, fds, fd_count);

    if (status == REPLY_NOTE)
        return;
    if (sent < 0 || peer->slot == NO_SLOT)
        peer_close(peer);
    peer->checkpoint = 0;
    peer->awaits_stop = peer->awaits_reload = false;
}

void
peer_reply(struct peer *peer, int status, const int *fds, size_t fd_count)
{
    send_reply(peer, status, &(struct fields){0}, fds, fd_count);
}

void
peer_reply_with(struct peer *peer, struct fields *fields)
{
    send_reply(peer, 0, fields, NULL, 0);
}

nfds_t
peers_prepare_poll(struct peers *self, struct pollfd *polls, uint64_t *deadline)
{
    uint32_t kept = 0;

    for (const struct peer *peer = self->list; peer < self->list + self->count; peer++) {
        if (peer->socket < 0 && peer->slot == NO_SLOT)
            continue;
        if (peer->slot != NO_SLOT)
            *deadline = min_u64(*deadline, peer->lease_check);
        *polls++ = (struct pollfd){.fd = peer->socket, .events = POLLIN};
        *polls++ = (struct pollfd){.fd = peer->pidfd, .events = POLLIN};
        self->list[kept++] = *peer;
    }
    self->count = kept;
    return (nfds_t) POLLS_PER_PEER * kept;
}

/* Does what a backend asks about bells. True if its socket has ended. */
static bool
hear_backend(struct peers *self, struct peer *peer)
{
    const struct member *member = &self->pool->member;
    struct bell_message message;

    for (int left = MESSAGES_IN_A_TURN; left > 0; left--) {
        ssize_t length = recv(peer->socket, &message, sizeof message, MSG_DONTWAIT);

        if (length != sizeof message)
            return length >= 0 || errno != EAGAIN;
        if (message.slot < member->max_backends) {
            bell_send(member, message.slot);
        } else if (message.slot == BELL_WANTED) {
            int fd = bell_make_socket(member, peer->slot);

            peer_reply(peer, fd < 0 ? fd : 0, &fd, fd >= 0);
            if (fd >= 0)
                close(fd);
        }
    }
    return false;
}

void
peers_handle_poll(struct peers *self, const struct pollfd *polls)
{
    for (struct peer *peer = self->list; peer < self->list + self->count; peer++, polls += POLLS_PER_PEER) {
        peer->has_spoken = peer->slot == NO_SLOT && polls[0].revents;
        if (peer->slot != NO_SLOT)
            watch_backend(self, peer, polls[0].revents && hear_backend(self, peer),
                          polls[1].revents & POLLIN);
    }
}

bool
peers_can_accept(const struct peers *self, uint64_t *deadline)
{
    if (clock_now() >= self->deaf_until)
        return self->count < self->capacity;
    *deadline = min_u64(*deadline, self->deaf_until);
    return false;
}

void
peers_accept(struct peers *self, int listen_fd)
{
    int socket = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (socket >= 0)
        peers_add(self, socket);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        self->deaf_until = clock_after_ms(ACCEPT_PAUSE_MS); /* the listener stays ready, and we would spin */
}
