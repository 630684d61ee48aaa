/*
 * ring.h - one io_uring that outlives its submitter. The launcher makes every ring before it forks, since a
 * ring's descriptor cannot be sent. All that matters of its state is in the kernel's shared counters.
 */
#ifndef AIO_RING_H
#define AIO_RING_H

#include "aio/aio.h"

struct ring_event {
    uint64_t tag;
    int result;
    uint32_t position;
};

int ring_create(uint32_t entries, struct ring **ring);
void ring_destroy(struct ring *ring);

/* For the submitter. It adopts the ring first, as there may have been others before it. */
void ring_adopt(struct ring *ring);
bool ring_has_room(const struct ring *ring);
/* Returns the entry's position. Its parts must last until it is submitted. */
uint32_t ring_stage(struct ring *ring, const struct transfer *transfer, uint64_t tag);
/* False if the kernel left some entries. */
bool ring_submit(struct ring *ring);

/* For the submitter, or whoever reclaims its slot. Each consumed entry gives exactly one event. */
bool ring_has_consumed(const struct ring *ring, uint32_t position);
void ring_discard(struct ring *ring);

/* For anyone, at any time. */
uint32_t ring_in_flight(const struct ring *ring);
bool ring_peek(const struct ring *ring, struct ring_event *event);
void ring_consume(struct ring *ring, const struct ring_event *event);
/* Until it has an event. False if the kernel refused to wait. */
bool ring_sleep(const struct ring *ring, uint64_t longest_ns);
/* False once the program has closed it. Nothing may then be submitted, and nobody sleep, in this process. */
bool ring_has_descriptor(struct ring *ring);

#endif
