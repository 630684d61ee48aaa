/* ring.c - one io_uring that outlives its submitter. */
#include "aio/ring.h"

#include "base/error.h"

#ifdef HAVE_LIBURING

#include <liburing.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct ring {
    struct io_uring uring;
    uint32_t entries;
    struct kept_descriptor descriptor;
};

int
ring_create(uint32_t entries, struct ring **ring)
{
    struct ring *made = malloc(sizeof *made);
    /* No setup flags: those that would help tie a ring to one process. */
    int status = made ? io_uring_queue_init(entries, &made->uring, 0) : -ENOMEM;

    if (status == 0 && !(made->uring.features & IORING_FEAT_EXT_ARG)) {
        io_uring_queue_exit(&made->uring);
        status = -ENOSYS;
    }
    if (status < 0) {
        free(made);
        return fail_os(-status,
                       "the kernel refuses io_uring (it needs Linux 5.11, and room under `ulimit -l`)");
    }
    made->entries = entries;
    made->descriptor = descriptor_keep(made->uring.ring_fd);
    *ring = made;
    return 0;
}

void
ring_destroy(struct ring *ring)
{
    if (ring)
        io_uring_queue_exit(&ring->uring);
    free(ring);
}

void
ring_adopt(struct ring *ring)
{
    struct io_uring_sq *queue = &ring->uring.sq;

    queue->sqe_head = queue->sqe_tail = AO_int_load_acquire(queue->ktail);
}

bool
ring_has_room(const struct ring *ring)
{
    return ring->uring.sq.sqe_tail - AO_int_load_acquire(ring->uring.cq.khead) < ring->entries;
}

uint32_t
ring_stage(struct ring *ring, const struct transfer *transfer, uint64_t tag)
{
    uint32_t position = ring->uring.sq.sqe_tail;
    struct io_uring_sqe *entry = io_uring_get_sqe(&ring->uring);

    assert(entry);
    (transfer->is_write ? io_uring_prep_writev : io_uring_prep_readv)(
        entry, transfer->fd, transfer->parts, (unsigned) transfer->part_count, transfer->offset);
    entry->user_data = tag;
    return position;
}

bool
ring_submit(struct ring *ring)
{
    while (io_uring_sq_ready(&ring->uring) > 0)
        if (io_uring_submit(&ring->uring) <= 0)
            return false;
    return true;
}

bool
ring_has_consumed(const struct ring *ring, uint32_t position)
{
    return (int32_t) (position - AO_int_load_acquire(ring->uring.sq.khead)) < 0;
}

/* Or they would run when the next process submits, with addresses that mean nothing to it. */
void
ring_discard(struct ring *ring)
{
    AO_int_store_release(ring->uring.sq.ktail, AO_int_load_acquire(ring->uring.sq.khead));
    ring_adopt(ring);
}

uint32_t
ring_in_flight(const struct ring *ring)
{
    uint32_t reaped = AO_int_load_acquire(ring->uring.cq.khead);

    return AO_int_load_acquire(ring->uring.sq.khead) - reaped;
}

bool
ring_peek(const struct ring *ring, struct ring_event *event)
{
    const struct io_uring_cq *queue = &ring->uring.cq;

    /* The kernel reuses an entry once the head has passed it, so the head vouches for what we read. */
    do {
        event->position = AO_int_load_acquire(queue->khead);
        if (event->position == AO_int_load_acquire(queue->ktail))
            return false;

        const struct io_uring_cqe *entry = &queue->cqes[event->position & *queue->kring_mask];

        event->tag = entry->user_data;
        event->result = entry->res;
        barrier_read();
    } while (AO_int_load_acquire(queue->khead) != event->position);
    return true;
}

void
ring_consume(struct ring *ring, const struct ring_event *event)
{
    AO_int_compare_and_swap_full(ring->uring.cq.khead, event->position, event->position + 1);
}

/* Not through liburing, whose waits assume that the caller is the ring's only user. */
bool
ring_sleep(const struct ring *ring, uint64_t longest_ns)
{
    struct timespec longest = clock_timespec(min_u64(longest_ns, INT32_MAX * NS_PER_S));
    struct __kernel_timespec timeout = {.tv_sec = longest.tv_sec, .tv_nsec = longest.tv_nsec};
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t) &timeout};

    return syscall(SYS_io_uring_enter, ring->uring.ring_fd, 0, 1,
                   IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &argument, sizeof argument) >= 0 ||
           errno == ETIME || errno == EINTR;
}

bool
ring_has_descriptor(struct ring *ring)
{
    return descriptor_recall(&ring->descriptor) >= 0;
}

#else

/* No ring can be made, so nothing after the first two is ever reached. */

int
ring_create(uint32_t entries, struct ring **ring)
{
    (void) entries, (void) ring;
    return fail(ENOSYS, "io_uring is not available: this pinpool was built without liburing");
}

void
ring_destroy(struct ring *ring)
{
    (void) ring;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define UNREACHABLE(declaration)                                                                             \
    declaration                                                                                              \
    {                                                                                                        \
        __builtin_trap();                                                                                    \
    }

/* clang-format off */
UNREACHABLE(void ring_adopt(struct ring *ring))
UNREACHABLE(bool ring_has_room(const struct ring *ring))
UNREACHABLE(uint32_t ring_stage(struct ring *ring, const struct transfer *transfer, uint64_t tag))
UNREACHABLE(bool ring_submit(struct ring *ring))
UNREACHABLE(bool ring_has_consumed(const struct ring *ring, uint32_t position))
UNREACHABLE(void ring_discard(struct ring *ring))
UNREACHABLE(uint32_t ring_in_flight(const struct ring *ring))
UNREACHABLE(bool ring_peek(const struct ring *ring, struct ring_event *event))
UNREACHABLE(void ring_consume(struct ring *ring, const struct ring_event *event))
UNREACHABLE(bool ring_sleep(const struct ring *ring, uint64_t longest_ns))
UNREACHABLE(bool ring_has_descriptor(struct ring *ring))
/* clang-format on */

#endif
