/*
 * wal.h - the write-ahead log's shared state, and one process's view of it.
 *
 * The log is redo only: an open edit never reaches the disk, so recovery has nothing to undo. Each process
 * puts its commits into a ring of its own (append.h), each marked with the present epoch. The WAL writer
 * seals that epoch, writes all its commits as one frame, and syncs (frame.h). No commit ever waits for
 * another's place in the log, so a process that is stopped or dead holds up nobody.
 *
 * G1: a commit's epoch is no lower than that of any commit before it. So the log up to any frame is a prefix.
 * G2: a page reaches its file only once its last commit is durable.
 * G3: room for a commit is allocated on disk before the commit is made.
 * G4: a file's records lie between a WAL_BIND and a WAL_UNBIND, and at both it is synced.
 */
#ifndef WAL_WAL_H
#define WAL_WAL_H

#include "aio/execute.h"
#include "shmem/segment.h"
#include "wal/log_files.h"

enum {
    WAL_WORKER_RING_BYTES = 16 << 10,
    /* A commit is never split at the end of its ring. It runs on into a spare part, which is this share of
     * it. */
    WAL_RING_SHARE = 4,
    /* Backends leave this much of the allocated log free: for frames' padding, and for the workers' records.
     */
    WAL_MARGIN_BYTES = 128 << 10
};

enum wal_urgency {
    WAL_NO_CHECKPOINT,
    WAL_PACED_CHECKPOINT,
    WAL_HURRIED_CHECKPOINT
};

/* An error for other processes to report. The text may be torn by a later one. */
struct wal_error {
    AO_t code;
    char message[ERROR_MESSAGE_BYTES];
};

struct wal_state {
    /* Read by each logged commit, and changed about once in an epoch. */
    alignas(CACHE_LINE) AO_t epoch; /* the open one. The writer's. */
    AO_t latest;                    /* the highest in which anyone has tried to commit. Anyone raises it. */
    AO_t redo_epoch;                /* where replay will begin, once the latest checkpoint is complete */
    AO_t writer_dozes;              /* it will not look for commits until it is woken */
    AO_t has_failed;                /* for good: see `failure` */

    /* `reserved` less `slack` is where the log would end if every live reservation were used: see room.h. */
    alignas(CACHE_LINE) AO_t reserved; /* anyone's; only grows */
    AO_t slack;                        /* the writer's */
    AO_t allocated;                    /* the end of the last log file */
    AO_t need, need_lasts_until;       /* of a commit that is waiting for room. Hints. */

    alignas(CACHE_LINE) AO_t durable; /* the writer's */
    AO_t requested;                   /* the highest epoch that anyone has waited for */
    AO_t poll_ns; /* the writer's advice: for so long, a backend that waits should only yield the processor */

    /* The writer's, for its successor too. Each pair is by the parity of the epoch, so `durable` picks one.
     */
    alignas(CACHE_LINE) AO_t reserved_at_seal;
    AO_t sealed_ns;
    AO_t ends[2];
    AO_t redo_position; /* of the frame of `redo_epoch` */

    /* Under `lock`, which a worker holds to start the log or to make a checkpoint. Each step can be redone.
     */
    alignas(CACHE_LINE) struct lwlock lock;
    AO_t has_catalog;
    AO_t started;
    AO_t closed;                      /* by the last checkpoint: there is nothing to replay */
    AO_t has_redo_epoch;              /* of a checkpoint that has not been finished */
    AO_t first_epoch, first_position; /* what the checkpoint file says */
    struct wal_checkpoint checkpoint; /* as at the start. Its run and its gaps never change. */

    /* The loans have memory only for the buffers that the pool has had: see start.c. */
    AO_t grown_to;    /* the launcher's: the most buffers so far, or 0 */
    AO_t wants_loans; /* set by the worker that starts the log */

    /* Any worker's. */
    AO_t urgency;        /* enum wal_urgency */
    AO_t make_room_from; /* a time before which another try would be in vain */
    AO_t fitted_to;      /* the bound that the files were last held against */
    AO_t surplus_until;  /* if they were over it, the end of the oldest; or 0 */
    AO_t insisted;       /* the writer needs the log to reach past this, whatever the bound */
    AO_t setbacks;       /* counts the failures to make room */
    struct wal_error setback, failure;
};

/* The commit word, from the low end: two flags, a count of commits, and the ring's head. */
enum {
    COMMIT_FROZEN = 1, /* set as the pool closes; makes commits fail */
    COMMIT_SEALED = 2, /* set by the writer; makes a logged commit look at the epoch again */
    COMMIT_FLAGS = COMMIT_FROZEN | COMMIT_SEALED,
    COMMIT_HEAD_SHIFT = 32
};

/* All of it outlives the slot's occupant, whose last commits may still be in the ring. */
struct wal_slot {
    alignas(CACHE_LINE) AO_t commits; /* one swap of this makes any commit, logged or not */
    AO_t last_stamp;                  /* the occupant's */
    AO_t has_ring;                    /* a backend's is backed by memory at its first logged open */
    AO_t reads_from;                  /* a tail's: it wants the log from this position + 1; or 0 */
    AO_t tails[2];                    /* the writer's, by parity: where the ring's next frame begins */
};

/* Precedes a commit's records in its ring. */
struct wal_commit {
    uint64_t stamp;
    uint32_t bytes;      /* with this */
    uint32_t first_loan; /* + 1, or 0 */
};

/*
 * By descriptor. A commit that is too large for its ring lends the writer its pages instead: nobody edits
 * them again until it is durable. Written under the page's exclusive lock.
 */
struct wal_loan {
    struct wal_record record; /* its payload is in the page */
    uint32_t next;            /* + 1, or 0 */
    uint64_t whole_in;        /* the epoch in which the page was last logged whole, if it has a stamp */
};

struct wal_frame_writer;

struct wal {
    struct wal_state *state;
    struct wal_slot *own;
    struct member *member;
    struct aio *aio;
    struct wal_slot *slots;
    aio_op make_room_op;

    /* These lie in the segment's annex, which has no memory behind it until the log is used. */
    const struct segment *segment;
    uint64_t bindings_at, loans_at, worker_rings_at, backend_rings_at, annex_bytes;
    uint32_t ring_bytes; /* a backend's: a power of two */
    int segment_fd;      /* a worker's */

    const char *pages;
    uint32_t page_bytes;

    /* This process's own reservation, which lapses with its epoch. */
    uint64_t reserved_in, reserved_bytes, reserved_left;
    uint32_t known_tail;
    bool knows_tail;

    struct wal_frame_writer *frame_writer; /* the WAL writer's, or an heir's */
};

void wal_layout(struct wal *self, struct layout *layout, struct aio *aio, const struct segment *segment,
                aio_op make_room_op);
/* For the launcher, after recovery. */
void wal_init(struct wal *self, const struct wal_checkpoint *checkpoint);
void wal_join(struct wal *self);
void wal_reclaim(struct wal *self, uint32_t slot);

/* Takes this thread's message. From now on nothing more becomes durable. */
void wal_fail(struct wal *self, int status);
int wal_describe_failure(const struct wal *self) __attribute__((cold));
void wal_error_store(struct wal_error *error, int status);

/* Has the writer look for work now. Safe against wakers that are stopped half way. */
void wal_wake_writer(const struct wal *self);

static inline int
wal_check(const struct wal *self)
{
    return unlikely(word_load(&self->state->has_failed)) ? wal_describe_failure(self) : 0;
}

static inline int
wal_dir_fd(const struct wal *self)
{
    return self->aio->storage->dir_fd;
}

static inline struct wal_file *
wal_binding(const struct wal *self, file_id file)
{
    return (struct wal_file *) (self->segment->annex + self->bindings_at) + file;
}

static inline struct wal_loan *
wal_loan(const struct wal *self, uint32_t descriptor)
{
    return (struct wal_loan *) (self->segment->annex + self->loans_at) + descriptor;
}

static inline uint32_t
wal_ring_bytes(const struct wal *self, uint32_t slot)
{
    return slot < self->member->max_backends ? self->ring_bytes : WAL_WORKER_RING_BYTES;
}

static inline uint64_t
wal_ring_stride(uint32_t ring_bytes)
{
    return ring_bytes + ring_bytes / WAL_RING_SHARE;
}

/* In the annex. */
static inline uint64_t
wal_ring_offset(const struct wal *self, uint32_t slot)
{
    uint32_t backends = self->member->max_backends;

    return slot < backends
               ? self->backend_rings_at + slot * wal_ring_stride(self->ring_bytes)
               : self->worker_rings_at + (slot - backends) * wal_ring_stride(WAL_WORKER_RING_BYTES);
}

static inline struct wal_commit *
wal_commit_at(const struct wal *self, uint32_t slot, uint32_t place)
{
    return (struct wal_commit *) (self->segment->annex + wal_ring_offset(self, slot) +
                                  (place & (wal_ring_bytes(self, slot) - 1)));
}

/* Of a commit word. */
static inline uint32_t
commit_count(AO_t word)
{
    return (uint32_t) word & ~(uint32_t) COMMIT_FLAGS;
}

static inline uint32_t
commit_head(AO_t word)
{
    return (uint32_t) (word >> COMMIT_HEAD_SHIFT);
}

/* After one more commit, which has put that many bytes into the ring. */
static inline AO_t
commit_next(AO_t word, uint32_t bytes)
{
    return (AO_t) (commit_head(word) + bytes) << COMMIT_HEAD_SHIFT | (uint32_t) (word + COMMIT_FLAGS + 1);
}

/*
 * A stamp is the low half of an epoch, above a number that orders the commits of one page within it; or 0.
 * One that is 2^32 epochs old can pass for a recent one, which only makes somebody wait or count higher.
 */
static inline uint64_t
stamp_of(uint64_t epoch, uint32_t number)
{
    return epoch << 32 | number;
}

/* 0 if it is of another epoch. */
static inline uint32_t
stamp_number_in(uint64_t stamp, uint64_t epoch)
{
    return stamp >> 32 == (uint32_t) epoch ? (uint32_t) stamp : 0;
}

#endif
