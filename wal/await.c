/* await.c - waits for epochs to be durable. */
#include "wal/await.h"

#include "shmem/bell.h"
#include "wal/frame.h"

#include <inttypes.h>

int
wal_check_mark(const struct wal *self, uint64_t mark)
{
    const struct wal_checkpoint *checkpoint = &self->state->checkpoint;

    if (mark > wal_mark(self))
        return fail(EINVAL, "%" PRIu64 " is not a mark that this directory's pool has given out", mark);
    for (uint64_t i = checkpoint->gap_count; i-- > 0 && mark <= checkpoint->gaps[i].last;)
        if (mark >= checkpoint->gaps[i].first)
            return fail(ENOTRECOVERABLE, "a crash lost commits that mark %" PRIu64 " covers", mark);
    return 0;
}

static bool
is_durable(const struct wal *self, uint64_t mark)
{
    return word_load(&self->state->durable) >= mark;
}

/* Each caller wakes the writer, even if another has asked first: that one may have been stopped since. */
int
wal_request(struct wal *self, uint64_t mark)
{
    if (is_durable(self, mark))
        return 0;
    word_raise(&self->state->requested, mark);
    wal_wake_writer(self);

    int status = wal_check(self);

    return status < 0 ? status : -EAGAIN;
}

/* The writer has gone with the launcher. */
static int
write_as_heir(struct wal *self, uint64_t mark)
{
    int status = 0;

    while (status == 0 && !is_durable(self, mark))
        status = frame_write_next(self, &(struct frame_report){0});
    return status;
}

static int
listen_for(struct wal *self, uint64_t mark)
{
    bell_listen(self->member, wait_key_of(WAIT_LOG, (uint32_t) mark));

    int status = wal_check(self);

    return is_durable(self, mark) ? 0 : status < 0 ? status : -EINPROGRESS;
}

int
wal_await(struct wal *self, uint64_t mark)
{
    if (self->member->is_heir)
        return write_as_heir(self, mark);

    int status = wal_request(self, mark);

    if (status != -EAGAIN)
        return status;
    if (self->member->listens)
        return listen_for(self, mark);

    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_LOG, (uint32_t) mark), NO_DEADLINE);
    AO_t poll_ns = member_is_backend(self->member) ? word_load(&self->state->poll_ns) : 0;

    waiter.spins_left = 0; /* no disk is that quick */
    waiter.yield_until = poll_ns ? clock_now() + poll_ns : 0;
    for (status = 0; status == 0 && !is_durable(self, mark);)
        if ((status = wal_check(self)) == 0)
            status = wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
    return is_durable(self, mark) ? 0 : status;
}
