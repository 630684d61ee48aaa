/* rings.c - the rings that the launcher makes for its children. */
#include "proc/rings.h"

#include "aio/ring.h"

#include <stdlib.h>

enum {
    WORKER_RING_ENTRIES = 256
};

static int
make_rings_for(struct aio *aio, uint32_t first, uint32_t end, uint32_t entries)
{
    int status = 0;

    for (uint32_t slot = first; status == 0 && slot < end; slot++)
        status = slot == member_file_worker_slot(aio->member) ? 0 : ring_create(entries, &aio->rings[slot]);
    for (uint32_t slot = first; status < 0 && slot < end; slot++) {
        ring_destroy(aio->rings[slot]);
        aio->rings[slot] = NULL;
    }
    return status;
}

int
rings_make(struct pool *pool, uint32_t backends, struct first_error *refusal)
{
    struct aio *aio = &pool->aio;
    struct member *member = &pool->member;
    uint32_t *method = &member->settings.io_method;

    if (*method == IO_METHOD_SYNC)
        return 0;
    aio->rings = calloc(member->slot_count, sizeof(struct ring *));
    if (!aio->rings)
        return fail_os(ENOMEM, "cannot start the pool");

    int status = make_rings_for(aio, member->max_backends, member_launcher_slot(member), WORKER_RING_ENTRIES);

    if (status == 0 && *method != IO_METHOD_WORKER)
        status = make_rings_for(aio, 0, backends, aio->slot_handles - 1);
    if (status < 0 && *method == IO_METHOD_IO_URING)
        return fail(-status, "io_method=io_uring cannot be used: %s", error_message());
    if (*method == IO_METHOD_AUTO)
        *method = status == 0 ? IO_METHOD_IO_URING : IO_METHOD_WORKER;
    pool->header->settings.io_method = *method;
    first_error_note(refusal, status);
    return 0;
}

void
rings_free(struct pool *pool)
{
    struct aio *aio = &pool->aio;

    for (uint32_t slot = 0; aio->rings && slot < pool->member.slot_count; slot++)
        ring_destroy(aio->rings[slot]);
    free(aio->rings);
    aio->rings = NULL;
}
