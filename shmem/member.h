/*
 * member.h - the pool's processes: a slot for each in shared memory, and one process's view of them.
 *
 * Slots are numbered: backends, I/O workers, the background writer, the file worker, the checkpointer, the
 * launcher, and those that are filled only when needed: the publisher, the WAL writer, the warmer, deputies
 * for stuck workers, and the I/O workers that a reload adds to those of the start. A claim on anything shared
 * names a slot, so that it can be undone if that process dies.
 */
#ifndef SHMEM_MEMBER_H
#define SHMEM_MEMBER_H

#include "shmem/counters.h"
#include "shmem/layout.h"
#include "shmem/lifeline.h"
#include "shmem/settings.h"
#include "shmem/slot_set.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdalign.h>

#define LOG_NAME "pinpool.log"
#define LOG_OPEN_FLAGS (O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC)

#define NO_SLOT UINT32_MAX

/* A word that names an owner holds its slot + 1 in this many bits, or 0. */
enum {
    OWNER_BITS = 11,
    OWNER_MASK = (1 << OWNER_BITS) - 1
};
enum {
    MAX_WORKERS = MAX_IO_WORKERS + 3,
    MAX_DEPUTIES = 12,
    MAX_OWN_SLOTS = MAX_WORKERS + 4 + MAX_DEPUTIES /* all that are not backends' */
};

_Static_assert(MAX_BACKENDS + MAX_OWN_SLOTS <= OWNER_MASK, "every slot must fit in an owner field");

enum role {
    ROLE_FREE,
    ROLE_LEFT, /* detached, or a worker with no more work to do; it holds nothing */
    ROLE_ATTACHED,
    ROLE_FORKED,
    ROLE_IO_WORKER,
    ROLE_BACKGROUND_WRITER,
    ROLE_FILE_WORKER,
    ROLE_CHECKPOINTER,
    ROLE_WAL_WRITER,
    ROLE_PUBLISHER,
    ROLE_FOLLOWER,
    ROLE_WARMER,
    ROLE_LAUNCHER,
};

struct slot {
    /* The launcher sets these before it hands the slot out. The occupant's last store is ROLE_LEFT. */
    alignas(CACHE_LINE) AO_t role;
    AO_t pid;
    AO_t serial; /* tells the slot's occupants apart */
    sem_t semaphore;
    struct lifeline lifeline; /* held by a worker, and by the launcher */

    /* The occupant's, about its wait for a lock. wait_reclaim() clears them. */
    alignas(CACHE_LINE) AO_t wanted; /* a wait_key, from its first announcement to the end of the wait */
    AO_t waiting_since;
    AO_t blockings;   /* odd while it is asleep in such a wait, or about to be */
    AO_t rank;        /* see bufmgr/deadlock.c */
    AO_t interrupted; /* by pp_interrupt, until a wait has given -EINTR */

    alignas(CACHE_LINE) AO_t counters[COUNTERS];
};

enum {
    DISMISSED_BY_LAUNCHER = 1,
    DISMISSED_BY_HEIR
};

/* Written by the launcher alone, or after its death by its heir. */
struct roster {
    struct lifeline gate; /* held while the pool is open: stopping and dying look the same to a backend */
    AO_t slots_used;      /* no backend ever had a slot at or above this */
    AO_t slots_end;       /* nor any process one at or above this */
    AO_t io_workers;      /* so many are to run. The others are to exit. */
    AO_t backends;
    AO_t processors;
    AO_t dismissed;  /* the workers are to exit */
    AO_t is_fenced;  /* the publisher's: another writer has the bucket, so the pool is to close */
    AO_t bells_used; /* the one field that backends raise: see bell.h */
};

struct bell;
struct kept_descriptor;

struct member {
    struct roster *roster;
    AO_t *counters; /* this slot's */
    uint32_t slot;
    slot_set alone; /* the set of this slot, if it is a backend's */
    uint32_t max_backends;
    uint32_t slot_count;
    struct slot *slots;
    AO_t *waits; /* by slot: what it sleeps for. See wait.h. */
    uint64_t serial;
    int (*check_for_deadlock)(void *context); /* a backend's: called before it sleeps for a page */
    void *deadlock_context;
    bool gives_way; /* it has lost a deadlock, and must not take its locks back before the winner wakes */
    bool wait_has_timeout; /* its last wait for a lock began under a lock_timeout, which may since be reloaded
                            */
    bool is_heir;          /* this worker has taken over from a dead launcher */
    struct settings settings;  /* as at the start. For one that can be reloaded, use member_setting(). */
    struct settings *in_force; /* shared: the launcher stores each by itself */
    struct settings own;       /* from pp_set; the rest are NOT_SET */
    int log_fd;                /* -1 in a backend: the library does not print */
    int log_dir_fd;            /* where LOG_NAME is */
    bool log_to_stderr;

    /* See bell.h. */
    struct bell *bells;
    struct kept_descriptor *connection;  /* a backend's, to the launcher */
    bool listens;                        /* the present call has PP_ASYNC */
    uint64_t ring_at;                    /* when that call wants to be repeated at the latest */
    bool net_ran_out, has_woken_workers; /* since the bell was last silenced */
    bool defers_interrupts;              /* the present wait must be seen through */

    void (*on_wait)(void *arg); /* see pp_on_wait */
    void *on_wait_arg;
};

#define NOT_SET UINT32_MAX

/* The value in force at this instant. Two reads may differ. */
#define member_setting(self, name) AO_int_load(&(self)->in_force->name)
/* The same for one that pp_set can change. */
#define member_own_setting(self, name)                                                                       \
    ((self)->own.name != NOT_SET ? (self)->own.name : member_setting(self, name))

void member_layout(struct member *self, struct layout *layout, const struct settings *settings);
void member_join(struct member *self, uint32_t slot);

/* For the launcher. */
void member_prepare_slot(struct member *self, uint32_t slot, enum role role, pid_t pid);
void member_free_slot(struct member *self, uint32_t slot);

const char *member_role_name(enum role role);
enum role member_worker_role(const struct member *self, uint32_t slot);
/* Is it for an I/O worker, and past the number that are to run? */
bool member_is_surplus_slot(const struct member *self, uint32_t slot);
uint64_t member_total(const struct member *self, enum counter counter);

/* 0, or -ESHUTDOWN with a message once this process should give up whatever it waits for. */
int member_check_cancel(const struct member *self);
void member_describe_closing(const struct member *self) __attribute__((cold));

/* One timestamped line in the pool's log. Control characters in it are escaped. */
void member_log(const struct member *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline int
member_fail_closed(const struct member *self)
{
    member_describe_closing(self);
    return -ESHUTDOWN;
}

static inline uint32_t
member_writer_slot(const struct member *self)
{
    return self->max_backends + self->settings.io_workers;
}

static inline uint32_t
member_file_worker_slot(const struct member *self)
{
    return member_writer_slot(self) + 1;
}

static inline uint32_t
member_checkpointer_slot(const struct member *self)
{
    return member_writer_slot(self) + 2;
}

static inline uint32_t
member_launcher_slot(const struct member *self)
{
    return member_writer_slot(self) + 3;
}

static inline uint32_t
member_publisher_slot(const struct member *self)
{
    return member_writer_slot(self) + 4;
}

static inline uint32_t
member_wal_writer_slot(const struct member *self)
{
    return member_writer_slot(self) + 5;
}

static inline uint32_t
member_warmer_slot(const struct member *self)
{
    return member_wal_writer_slot(self) + 1;
}

static inline uint32_t
member_first_added_slot(const struct member *self)
{
    return member_warmer_slot(self) + 1 + MAX_DEPUTIES;
}

/* A follower has no log of its own, so the slot is free. */
static inline uint32_t
member_follower_slot(const struct member *self)
{
    return member_wal_writer_slot(self);
}

static inline bool
member_is_deputy_slot(const struct member *self, uint32_t slot)
{
    return slot > member_warmer_slot(self) && slot < member_first_added_slot(self);
}

/* For a search that is made often: most pools never fill their last slots. */
static inline uint32_t
member_slots_end(const struct member *self)
{
    return (uint32_t) word_load(&self->roster->slots_end);
}

static inline bool
member_is_backend(const struct member *self)
{
    return self->slot < self->max_backends;
}

static inline bool
member_pool_open(const struct member *self)
{
    return lifeline_held(&self->roster->gate);
}

static inline bool
member_launcher_lives(const struct member *self)
{
    return lifeline_held(&self->slots[member_launcher_slot(self)].lifeline);
}

static inline void
member_count(const struct member *self, enum counter counter, uint64_t amount)
{
    AO_store(&self->counters[counter], AO_load(&self->counters[counter]) + amount);
}

#endif
