/*
 * bell.h - waiting without sleeping, for a backend with an event loop.
 *
 * Where a sleeper would show one key and sleep, a listener adds the key to its bell and returns to its
 * program. The rest is as in wait.h: it then checks its condition once more, and whoever changes that
 * condition looks for the key afterwards. A bell rings once, however many keys it has. The program then
 * silences it, which forgets them all, and repeats the calls that it still wants.
 *
 * The ring is a datagram to a socket that the launcher has made for the backend. So that socket is in the
 * network namespace of the workers, who send to it by name. A backend may be in any namespace, and has the
 * launcher send for it. Either may fail, or be stopped half way; the listener's timer is the net for that.
 */
#ifndef SHMEM_BELL_H
#define SHMEM_BELL_H

#include "shmem/wait.h"

enum bell_state {
    BELL_SILENT,
    BELL_LISTENING,
    BELL_RUNG
};

enum {
    BELL_KEYS = 28,
    BELL_HASH_WORDS = 32
};

/* By backend. wait_reclaim() clears it. */
struct bell {
    alignas(CACHE_LINE) AO_t state; /* the backend's, but that anyone may move it on to BELL_RUNG */
    AO_t name, password;            /* the launcher's: those of the socket, or 0 */
    AO_t count;                     /* the backend's, like the rest. BELL_KEYS + 1 once there are hashes. */
    AO_t keys[BELL_KEYS];
    AO_t hashes[BELL_HASH_WORDS]; /* a bit for each key that there was no room for, so these may ring in vain
                                   */
};

/* Added to a key, so that only that one of several holders rings for it. */
static inline wait_key
bell_key_for_holder(wait_key key, uint32_t slot)
{
    return key | (wait_key) (slot + 1) << WAIT_HOLDER_SHIFT;
}

/* ---- For the listener ---- */

/* Ends with a full barrier. */
void bell_listen(const struct member *self, wait_key key);
void bell_silence(const struct member *self, uint32_t slot);

/* Has the present call's timer ring by then. */
static inline void
bell_ring_at(struct member *self, uint64_t when)
{
    self->ring_at = min_u64(self->ring_at, when);
}

/* For a call that nobody will ring for. */
static inline int
bell_listen_for_timer(struct member *self, uint64_t when)
{
    bell_listen(self, wait_key_of(WAIT_TIMER, 0));
    bell_ring_at(self, when);
    return -EINPROGRESS;
}

/* ---- For wakers, after the full barrier that follows their change ---- */

/* No backend at or above this slot has ever listened. It is 0 in a pool without event loops. */
static inline uint32_t
bells_used(const struct member *self)
{
    return (uint32_t) word_load(&self->roster->bells_used);
}

void bell_ring(const struct member *self, uint32_t slot);
void bell_ring_if_listening(const struct member *self, uint32_t slot, wait_key key);
void bell_ring_listeners(const struct member *self, wait_key key);
/* These two take `key` for any holder. */
bool bell_has_listeners(const struct member *self, wait_key key);
void bell_ring_for_all_holders(const struct member *self, wait_key key);
/* Whatever they listen for, and even if another has begun to ring them. Once the pool has closed, idle ones
 * too. */
void bell_ring_everyone(const struct member *self);

/* ---- For the launcher ---- */

/* What a backend can say on its connection, after it has attached. */
struct bell_message {
    uint32_t slot; /* to ring, or BELL_WANTED for a socket of its own */
};

#define BELL_WANTED UINT32_MAX

/* Returns the socket on which the slot will hear its bell from now on. */
int bell_make_socket(const struct member *self, uint32_t slot);
void bell_send(const struct member *self, uint32_t slot);

#endif
