/*
 * wait.h - sleeping and waking, with no wait lists for a death to break.
 *
 * A sleeper publishes a key in its own slot, raises a flag on the thing that it waits for, checks its
 * condition once more, and sleeps on its own semaphore. A waker changes the condition, passes a full
 * barrier, and if the flag is up posts every slot with that key. A waker may die half way, so the launcher
 * posts everyone after a death; it may also be stopped, so no sleep is long. The two busiest wakers save that
 * barrier: see SECOND_LOOK_MS.
 *
 *     struct waiter waiter = wait_begin(member, key, deadline);
 *     while (!condition && (status = wait_step(&waiter, &word, FLAG)) == 0)
 *         continue;
 *     wait_end(&waiter);
 *
 * A backend that must not sleep listens for the same keys: see bell.h.
 */
#ifndef SHMEM_WAIT_H
#define SHMEM_WAIT_H

#include "base/clock.h"
#include "shmem/member.h"

enum wait_kind {
    WAIT_NOTHING,
    WAIT_CONTENT_LOCK, /* by buffer: for its exclusive holder */
    WAIT_READERS,      /* by buffer: for its shared holders */
    WAIT_EDIT,         /* by buffer: for the end of an edit, with no wish for the lock */
    WAIT_PINS,         /* by buffer */
    WAIT_SYNC_LOCK,    /* by file */
    WAIT_WAL_LOCK,
    WAIT_OWN_IO, /* for any of the slot's handles */
    WAIT_IO,     /* by handle */
    WAIT_RING,   /* by slot: for the process that is reaping its ring */
    WAIT_LOG,    /* by epoch: for it to be durable */
    WAIT_LOG_ROOM,
    WAIT_PUBLISHED, /* for the object store to have more */
    WAIT_STEP,      /* for a follower to move forward */
    WAIT_LAUNCHER,  /* for its answer to a worker */
    WAIT_WORK,      /* an idle worker */
    WAIT_READS,     /* a worker that is busy with reads, and will soon look for more without being woken */
    WAIT_COMMITS,   /* the WAL writer */
    WAIT_TIMER,
};

typedef AO_t wait_key;

/* Added to a WAIT_CONTENT_LOCK key by those who do not simply want the exclusive lock. */
#define WAIT_TO_SHARE ((wait_key) 1 << 40)
#define WAIT_TO_UPGRADE ((wait_key) 1 << 41)
#define WAIT_MODES (WAIT_TO_SHARE | WAIT_TO_UPGRADE)
/* Added to what a WAIT_EDIT waiter wants, but not to its key, if only PP_ZERO is in its way. */
#define WAIT_FOR_CONTENTS ((wait_key) 1 << 42)
/* Above this, a bell's key may name a slot: see bell.h. */
#define WAIT_HOLDER_SHIFT 44

static inline wait_key
wait_key_of(enum wait_kind kind, uint32_t id)
{
    return (AO_t) kind << 32 | id;
}

static inline enum wait_kind
wait_key_kind(wait_key key)
{
    return (enum wait_kind)(key >> 32 & UINT8_MAX);
}

/* Is it for something that a backend can hold from one call to the next? Only such waits can deadlock. */
static inline bool
wait_is_for_page(wait_key key)
{
    return wait_key_kind(key) >= WAIT_CONTENT_LOCK && wait_key_kind(key) <= WAIT_PINS;
}

/*
 * The deadline of a net: a sleep that should be ended by its waker, and is cut short only in case that one is
 * dead or stopped. Nets would also hide a wake-up that we lost, so the tests run in a build without them too.
 */
static inline uint64_t
wait_net(uint64_t ms)
{
#ifdef PINPOOL_NO_NETS
    (void) ms;
    return NO_DEADLINE;
#else
    return clock_after_ms(ms);
#endif
}

/*
 * Where a waker saves its barrier, it can miss a flag that is being raised while its own change is still on
 * the way to memory. That takes microseconds at most. So such a waiter looks again by itself, once, after
 * this long.
 */
enum {
    SECOND_LOOK_MS = 1
};

struct waiter {
    const struct member *member;
    wait_key wanted;
    wait_key key;   /* to sleep under: `wanted`, unless the caller changes it between steps */
    wait_key shown; /* the key that it has announced since it last slept, or 0 */
    uint64_t deadline;
    uint64_t look_again_at; /* the caller's: cuts the next sleep short */
    bool needs_second_look; /* the caller sets it: sleeps are cut short until one has lasted SECOND_LOOK_MS */
    uint64_t yield_until;   /* the caller's, before the first step: until then it only yields the processor */
    uint64_t asleep_since;  /* 0 until the first sleep */
    unsigned spins_left;
    bool in_line; /* its slot shows what it wants */
};

struct waiter wait_begin(const struct member *member, wait_key key, uint64_t deadline);
/*
 * Spins, announces or sleeps, and returns 0 for the caller to check again. -ETIMEDOUT has no message.
 * `flags` is NULL if wakers know the slot.
 */
int wait_step(struct waiter *waiter, AO_t *flags, AO_t flag);
void wait_end(struct waiter *waiter);

/*
 * Ends this backend's present or next wait for a page or the log; a waiter for I/O asks for itself. Safe in a
 * signal handler, and in another thread.
 */
void wait_interrupt(const struct member *self);

static inline bool
wait_is_interrupted(const struct member *self)
{
    return word_load(&self->slots[self->slot].interrupted) && !self->defers_interrupts;
}

static inline void
wait_forget_interrupt(const struct member *self)
{
    word_store(&self->slots[self->slot].interrupted, false);
}

/* Before a sleep, for pp_on_wait. Only where we hold no inner lock, since the program may take its time. */
static inline void
wait_tell_program(const struct member *self)
{
    if (self->on_wait)
        self->on_wait(self->on_wait_arg);
}

/* 0, or -EINTR with a message, which uses the interrupt up. */
int wait_check_interrupt(const struct member *self);

/* True if the slot was waiting for `key`. It then shows `next` until it says otherwise. */
bool wake_slot_for(const struct member *self, uint32_t slot, wait_key key, wait_key next);

static inline bool
wake_slot(const struct member *self, uint32_t slot, wait_key key)
{
    return wake_slot_for(self, slot, key, 0);
}

/* Has a sleeper sleep on under another key. One that is awake must find out for itself. */
static inline void
wait_redirect(const struct member *self, uint32_t slot, wait_key key, wait_key next)
{
    word_swap_if(&self->waits[slot], key, next);
}

/* How many backends show that key. */
uint32_t wait_count(const struct member *self, wait_key key);

/* Clears what a slot shows of a wait that its process never came back from. True if there was one. */
bool wait_reclaim(const struct member *self, uint32_t slot);

/* Leaves its key up. So each waker posts, and none depends on another that may have been stopped half way. */
void wake_slot_again(const struct member *self, uint32_t slot, wait_key key);
void wake_all(const struct member *self, wait_key key);
/* Whatever they wait for. */
void wake_workers(const struct member *self);
void wake_everyone(const struct member *self);

/* After the full barrier that follows the change. */
static inline void
wake_flagged(const struct member *self, AO_t *flags, AO_t flag, wait_key key)
{
    if (unlikely(word_load(flags) & flag)) {
        word_clear(flags, flag);
        wake_all(self, key);
    }
}

/* A condition variable is the flag alone. */
struct condvar {
    AO_t sleepers;
};

static inline int
condvar_step(struct condvar *condvar, struct waiter *waiter)
{
    return wait_step(waiter, &condvar->sleepers, 1);
}

static inline void
condvar_broadcast(const struct member *self, struct condvar *condvar, wait_key key)
{
    wake_flagged(self, &condvar->sleepers, 1, key);
}

#endif
