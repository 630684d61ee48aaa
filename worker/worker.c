/* worker.c - the main loops of the pool's own processes. */
#include "worker/worker.h"

#include "aio/serve.h"
#include "storage/descriptors.h"
#include "storage/write_lock.h"
#include "worker/background_writer.h"
#include "worker/calls.h"

enum {
    SWEEP_INTERVAL_MS = 10000
};

static enum role
role_of(const struct bufmgr *self)
{
    return member_worker_role(self->member, self->member->slot);
}

void
worker_join(struct bufmgr *self)
{
    file_calls_register(self);
    name_calls_register(self);
    if (role_of(self) == ROLE_FILE_WORKER)
        write_locks_tidy(self->storage);
    else
        write_locks_free(self->storage);
}

static bool
has_own_work(const struct bufmgr *self)
{
    return role_of(self) == ROLE_BACKGROUND_WRITER && background_writer_is_wanted(self);
}

/* Sleeps once at most. */
static void
idle(struct bufmgr *self)
{
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_WORK, 0), NO_DEADLINE);

    wait_step(&waiter, NULL, 0);
    if (!aio_has_work(self->aio) && !has_own_work(self))
        wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
}

static void
serve(struct bufmgr *self)
{
    struct background_writer writer = {0};
    bool keeps_names = role_of(self) == ROLE_FILE_WORKER;
    uint64_t next_sweep = clock_after_ms(SWEEP_INTERVAL_MS);

    if (keeps_names)
        call_resume_begun(self->aio, QUEUE_NAMES);
    while (member_check_cancel(self->member) == 0) {
        descriptors_close_stale(self->storage);

        bool worked = aio_serve(self->aio);

        if (has_own_work(self)) {
            background_writer_round(self, &writer);
        } else if (keeps_names && clock_now() >= next_sweep) {
            call_make(self->aio, &(struct request){.op = AIO_SWEEP, .file = NO_FILE});
            next_sweep = clock_after_ms(SWEEP_INTERVAL_MS);
        } else if (!worked) {
            idle(self);
        }
    }
}

void
worker_run(struct bufmgr *self, struct checkpoint_board *board)
{
    if (role_of(self) == ROLE_CHECKPOINTER)
        checkpointer_run(self, board);
    else
        serve(self);
}
