/* worker.c - the main loops of the pool's own processes. */
#include "worker/worker.h"

#include "aio/serve.h"
#include "storage/descriptors.h"
#include "storage/stall.h"
#include "storage/write_lock.h"
#include "worker/background_writer.h"
#include "worker/wal_writer.h"
#include "worker/warmer.h"

enum {
    SWEEP_INTERVAL_MS = 10000,
    DEPUTY_LINGER_MS = 1000
};

static enum role
role_of(const struct bufmgr *self)
{
    return member_worker_role(self->member, self->member->slot);
}

static bool
is_deputy(const struct bufmgr *self)
{
    return member_is_deputy_slot(self->member, self->member->slot);
}

static bool
is_surplus(const struct bufmgr *self)
{
    return member_is_surplus_slot(self->member, self->member->slot);
}

static bool
keeps_locks(const struct bufmgr *self)
{
    return self->member->slot == member_file_worker_slot(self->member);
}

void
worker_join(struct bufmgr *self)
{
    write_locks_join(self->storage);
}

static bool
has_tidying(const struct bufmgr *self)
{
    return descriptors_may_be_stale(self->storage) ||
           (keeps_locks(self) && write_locks_are_behind(self->storage));
}

/* Closing and opening can hang too, so this is a task like any other. */
static void
tidy(struct bufmgr *self)
{
    stall_begin(self->storage, task_on_path(OP_SWEEP, ""));
    descriptors_close_stale(self->storage);
    if (keeps_locks(self) && write_locks_are_behind(self->storage))
        write_locks_catch_up(self->storage);
    stall_end(self->storage);
}

static bool
has_writing(const struct bufmgr *self)
{
    return role_of(self) == ROLE_BACKGROUND_WRITER && background_writer_is_wanted(self);
}

/* Sleeps once at most. */
static void
idle(struct bufmgr *self, uint64_t deadline)
{
    struct waiter waiter = wait_begin(self->member, wait_key_of(WAIT_WORK, 0), deadline);

    wait_step(&waiter, NULL, 0);
    if (!aio_has_work(self->aio) && !has_writing(self) && !has_tidying(self) && !is_surplus(self))
        wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
}

/* Does some work, or else sleeps until there is some or the deadline has come. */
static void
serve_once(struct bufmgr *self, struct background_writer *writer, uint64_t deadline)
{
    if (has_tidying(self))
        tidy(self);

    bool worked = aio_serve(self->aio);

    if (has_writing(self))
        background_writer_round(self, writer);
    else if (!worked)
        idle(self, deadline);
}

static void
sweep(struct bufmgr *self)
{
    stall_begin(self->storage, task_on_path(OP_SWEEP, ""));
    call_make(self->aio, &(struct request){.op = OP_SWEEP, .file = NO_FILE});
    stall_end(self->storage);
}

static void
serve(struct bufmgr *self)
{
    struct background_writer writer = {0};
    uint64_t next_sweep = keeps_locks(self) ? clock_after_ms(SWEEP_INTERVAL_MS) : NO_DEADLINE;

    while (member_check_cancel(self->member) == 0) {
        if (is_surplus(self)) {
            aio_retire(self->aio);
            return;
        }
        serve_once(self, &writer, next_sweep);
        if (keeps_locks(self) && clock_now() >= next_sweep) {
            sweep(self);
            next_sweep = clock_after_ms(SWEEP_INTERVAL_MS);
        }
    }
}

/* Stalls come in runs, so it stays for a while after the last. Work alone does not keep it. */
static void
serve_as_deputy(struct bufmgr *self)
{
    struct background_writer unused = {0};
    uint64_t leave_at = clock_after_ms(DEPUTY_LINGER_MS);

    while (member_check_cancel(self->member) == 0 && clock_now() < leave_at) {
        serve_once(self, &unused, leave_at);
        if (stall_any(self->storage))
            leave_at = clock_after_ms(DEPUTY_LINGER_MS);
    }
    aio_step_aside(self->aio); /* somebody may have just woken us, and count on us */
}

void
worker_run(struct bufmgr *self, struct checkpoint_board *board)
{
    if (role_of(self) == ROLE_WAL_WRITER)
        wal_writer_run(self->wal);
    else if (role_of(self) == ROLE_WARMER)
        warmer_run(self);
    else if (role_of(self) == ROLE_CHECKPOINTER)
        (is_deputy(self) ? checkpointer_stand_in : checkpointer_run)(self, board);
    else
        (is_deputy(self) ? serve_as_deputy : serve)(self);
}
