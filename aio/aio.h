/*
 * aio.h - I/O handles. Whoever needs an I/O can finish it.
 *
 * Each slot owns a fixed set of handles. A handle's whole state is one word:
 *
 *     FREE -> STAGED -> QUEUED -> RUNNING -> (IN_RING -> DONE ->) COMPLETING -> FREE, next generation
 *
 * STAGED, RUNNING and COMPLETING name the process at work; IN_RING names the ring. If that process dies, the
 * launcher puts the handle back one step, and another does the step again.
 *
 * A1: whatever an I/O holds, it holds in the name of its handle, until the generation moves on.
 * A2: a handle that the kernel has taken leaves IN_RING only by its completion entry.
 * A3: running an operation again, or its completion, gives the same end.
 */
#ifndef AIO_AIO_H
#define AIO_AIO_H

#include "aio/operation.h"
#include "storage/storage.h"

/* A handle's index and generation. Never 0, and fits in AIO_REF_MASK. */
typedef uint64_t aio_ref;
/* A row of the table of operations. */
typedef uint32_t aio_op;

enum aio_state {
    AIO_FREE,
    AIO_STAGED,
    AIO_QUEUED,
    AIO_RUNNING,
    AIO_IN_RING,
    AIO_DONE,
    AIO_COMPLETING
};

/* The word, from the low end: actor, state, two flags, result, generation. */
enum {
    AIO_STATE_SHIFT = OWNER_BITS,
    AIO_FOR_WORKERS = 1 << (AIO_STATE_SHIFT + 3), /* a backend tried, and could not open the file */
    AIO_NOT_BY_RING = AIO_FOR_WORKERS << 1,       /* to be done by plain system calls */
    AIO_FLAGS = AIO_FOR_WORKERS | AIO_NOT_BY_RING,
    AIO_RESULT_SHIFT = AIO_STATE_SHIFT + 5,
    AIO_RESULT_BITS = 22,
    AIO_GENERATION_SHIFT = AIO_RESULT_SHIFT + AIO_RESULT_BITS,
    AIO_INDEX_BITS = 21,
};

#define AIO_REF_TAG ((aio_ref) 1 << (AIO_INDEX_BITS + 64 - AIO_GENERATION_SHIFT))
#define AIO_REF_MASK (2 * AIO_REF_TAG - 1)

struct aio_handle {
    alignas(CACHE_LINE) AO_t word;
    struct condvar changed;

    /* Written by the process that the word names. */
    uint64_t starter; /* its member serial */
    pp_block block;
    uint64_t started_ns;
    file_id file;
    aio_op op;
    unsigned char queue;
    bool fell_short; /* a read that left some page invalid */
    uint32_t count;  /* buffers in its list; covers a buffer before that is marked */
    uint32_t bytes;  /* to transfer */
    uint32_t ring_position;
};

/* A dead process's part in these is cleared by aio_reclaim(). */
struct aio_slot {
    alignas(CACHE_LINE) AO_t helping; /* its process's: the last handle that it took, or reaped */
    AO_t reaper;                      /* slot + 1 of whoever reaps this slot's ring, or 0 */
    struct condvar ring_freed;
};

struct claimed_keys;
struct ring;

/* One process's view. */
struct aio {
    struct member *member;
    struct storage *storage;
    struct aio_handle *handles;
    uint32_t *lists;
    struct aio_slot *slots;
    struct call *calls;
    struct claimed_keys *claimed_keys;
    AO_t *queues[AIO_QUEUES]; /* a bit for each handle that wants a worker's attention; only a hint */
    uint32_t slot_handles, handle_count, list_length, queue_words;

    const struct operation *operations;
    void *context;
    uint32_t next_handle;
    uint32_t next_bit[AIO_QUEUES];
    bool kept[MAX_IO_CONCURRENCY + 1]; /* own handles whose result is still wanted */

    struct ring **rings; /* by slot; NULL in an attached backend */
    struct ring *own_ring;
};

void aio_layout(struct aio *self, struct layout *layout, struct storage *storage,
                const struct operation *operations, void *context);
void aio_join(struct aio *self);
/* Hands on whatever the slot's process was doing or had started. */
void aio_reclaim(struct aio *self, uint32_t slot);
/* For the launcher, when a stall has ended: has the workers look again at all that they passed over. */
void aio_post_queued(struct aio *self);

/* No handle from here on has ever been used. */
static inline uint32_t
aio_handles_end(const struct aio *self)
{
    return member_slots_end(self->member) * self->slot_handles;
}

/* How many I/Os this process may have in flight now. */
static inline uint32_t
aio_most_in_flight(const struct aio *self)
{
    return (uint32_t) min_u64(member_setting(self->member, io_max_concurrency), self->slot_handles - 1);
}

static inline uint32_t
aio_index(aio_ref ref)
{
    return ref & ((1U << AIO_INDEX_BITS) - 1);
}

static inline aio_ref
aio_ref_of(uint32_t index, AO_t word)
{
    return AIO_REF_TAG | word >> AIO_GENERATION_SHIFT << AIO_INDEX_BITS | index;
}

static inline enum aio_state
aio_state_of(AO_t word)
{
    return (enum aio_state)(word >> AIO_STATE_SHIFT & 7);
}

static inline uint32_t
aio_actor_of(AO_t word)
{
    return word & OWNER_MASK;
}

static inline int
aio_result_of(AO_t word)
{
    return (int) ((int64_t) (word << (64 - AIO_GENERATION_SHIFT)) >> (64 - AIO_RESULT_BITS));
}

static inline struct aio_handle *
aio_handle(const struct aio *self, aio_ref ref)
{
    return &self->handles[aio_index(ref)];
}

static inline const struct operation *
aio_operation(const struct aio *self, uint32_t index)
{
    return &self->operations[AO_int_load(&self->handles[index].op)];
}

static inline uint32_t
aio_owner(const struct aio *self, uint32_t index)
{
    return index / self->slot_handles;
}

static inline uint32_t *
aio_list(const struct aio *self, uint32_t index)
{
    return self->lists + (size_t) index * self->list_length;
}

/* The I/O that the handle is doing, or the next that it will do. */
static inline aio_ref
aio_current(const struct aio *self, uint32_t index)
{
    return aio_ref_of(index, word_load(&self->handles[index].word));
}

static inline bool
aio_finished(const struct aio *self, aio_ref ref)
{
    AO_t word = word_load(&aio_handle(self, ref)->word);

    return aio_ref_of(aio_index(ref), word) != ref || aio_state_of(word) == AIO_FREE;
}

/* Of an own I/O that has finished, until its handle is acquired again: bytes, or a negative errno. */
static inline int
aio_result(const struct aio *self, aio_ref ref)
{
    return aio_result_of(word_load(&aio_handle(self, ref)->word));
}

/* While it is kept, aio_acquire() passes over it. */
static inline void
aio_keep(struct aio *self, aio_ref ref, bool keep)
{
    self->kept[aio_index(ref) % self->slot_handles] = keep;
}

#endif
