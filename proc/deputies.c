/* deputies.c - the launcher's watch over its workers, and the extra ones that it forks when they are stuck.
 */
#include "proc/deputies.h"

#include "aio/execute.h"
#include "aio/queue.h"
#include "storage/stall.h"
#include "storage/witness.h"

enum {
    TICK_MS = 25,
    STUCK_TICKS = 2,
    LONG_STUCK_TICKS = 1000 / TICK_MS,
    QUIET_MS = 60000
};

/* The file or the path that a worker is busy with, for the log. It is empty if there is none. */
static const char *
subject_name(const struct pool *pool, uint32_t slot, char name[PATH_BYTES])
{
    const struct aio *aio = &pool->aio;
    AO_t subject = word_load(&stall_task_of(&pool->storage, slot)->subject);
    uint32_t index = (uint32_t) word_load(&aio->slots[slot].helping);
    AO_t word = word_load(&aio->handles[index].word);

    if (subject < storage_entries_used(&pool->storage))
        return path_of_segment(name, storage_name(&pool->storage, (file_id) subject), 0);
    if (aio_state_of(word) == AIO_RUNNING && aio_actor_of(word) == slot && aio_operation(aio, index)->run)
        return path_of_segment(name, call_of(aio, aio_owner(aio, index))->paths[0], 0);
    return "";
}

static void
log_long_stall(const struct pool *pool, uint32_t slot)
{
    const struct member *member = &pool->member;
    AO_t op = word_load(&stall_task_of(&pool->storage, slot)->op);
    char space[PATH_BYTES];
    const char *name = subject_name(pool, slot, space);

    member_log(member, "%s %d has spent a second on one %s%s%s",
               member_role_name(member_worker_role(member, slot)), (int) word_load(&member->slots[slot].pid),
               pool->aio.operations[op].name, *name ? " of " : "", name);
}

/* Marks the workers that are stuck. False if none has had a task since the last tick. */
static bool
watch(struct deputies *self, struct pool *pool)
{
    const struct member *member = &pool->member;
    bool busy = false;
    bool stall_ended = false;
    uint32_t stuck = 0;

    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        struct watched_worker *worker = &self->workers[slot - member->max_backends];
        struct shown_task *shown = stall_task_of(&pool->storage, slot);
        AO_t beat = word_load(&shown->beat);
        bool moved = beat != worker->beat;

        busy |= moved || (beat & 1);
        stall_ended |= moved && worker->ticks >= STUCK_TICKS;
        *worker = (struct watched_worker){beat, !moved && (beat & 1) ? worker->ticks + 1 : 0};
        stuck += worker->ticks >= STUCK_TICKS;
        if (worker->ticks == STUCK_TICKS)
            word_store(&shown->stuck_at, beat);
        if (worker->ticks == LONG_STUCK_TICKS)
            log_long_stall(pool, slot);
    }
    if (word_load(&pool->storage.table->stuck_workers) != stuck) /* every miss reads that line */
        word_store(&pool->storage.table->stuck_workers, stuck);
    /*
     * A worker takes a handle's bit down, and then passes over the handle if it sees a stall. The stall had
     * not ended then, so this post comes after that, and the handle is not forgotten.
     */
    if (stall_ended)
        aio_post_queued(&pool->aio);
    return busy;
}

/* Sets of roles have a bit for each. */
static unsigned
servers_of(enum aio_queue queue)
{
    unsigned roles = 0;

    for (enum role role = ROLE_IO_WORKER; role < ROLE_LAUNCHER; role++)
        roles |= (unsigned) queue_is_served_by(role, queue) << role;
    return roles;
}

/* Are there workers in those roles, and have they all been stuck for so long? */
static bool
are_all_stuck(const struct deputies *self, const struct member *member, unsigned roles, uint32_t ticks)
{
    bool any = false;

    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        if (!(roles >> word_load(&member->slots[slot].role) & 1))
            continue;
        if (self->workers[slot - member->max_backends].ticks < ticks)
            return false;
        any = true;
    }
    return any;
}

static int
start_deputy(struct children *children, enum role role)
{
    const struct member *member = &children->pool->member;

    for (uint32_t slot = member_warmer_slot(member) + 1; member_is_deputy_slot(member, slot); slot++) {
        if (word_load(&member->slots[slot].role) != ROLE_FREE)
            continue;

        int status = witness_open_sockets_of(&children->pool->storage, slot);

        return status < 0 ? status : children_start_worker(children, slot, role);
    }
    return fail(EAGAIN, "all %d are in use", MAX_DEPUTIES);
}

/* If none can be started, the next tick tries again. */
static void
appoint(struct deputies *self, struct children *children, enum role role)
{
    const struct member *member = &children->pool->member;
    int status = start_deputy(children, role);

    if (clock_now() < self->quiet_until)
        return;
    self->quiet_until = clock_after_ms(QUIET_MS);
    if (status < 0)
        member_log(member, "cannot start a deputy for a stuck %s: %s", member_role_name(role),
                   error_message());
    else
        member_log(member, "started a deputy for a stuck %s", member_role_name(role));
}

/* A new deputy is not stuck, so a queue gets no second one until the first has got stuck too. */
static void
relieve(struct deputies *self, struct children *children)
{
    const struct pool *pool = children->pool;

    for (enum aio_queue queue = 0; queue < AIO_QUEUES; queue++)
        if (are_all_stuck(self, &pool->member, servers_of(queue), STUCK_TICKS) &&
            !queue_is_empty(&pool->aio, queue))
            appoint(self, children,
                    queue_is_served_by(ROLE_IO_WORKER, queue) ? ROLE_IO_WORKER : ROLE_FILE_WORKER);
    if (are_all_stuck(self, &pool->member, 1U << ROLE_CHECKPOINTER, LONG_STUCK_TICKS))
        appoint(self, children, ROLE_CHECKPOINTER);
}

/*
 * A worker that begins a task while `watching` is up sends no signal. So the ticks end in two steps: one that
 * finds no work takes the flag down, and the next sees the task of any worker that had still found it up.
 */
uint64_t
deputies_tend(struct deputies *self, struct children *children)
{
    struct pool *pool = children->pool;
    AO_t *watching = &pool->storage.table->watching;

    if (!self->next_tick && !word_load(watching))
        return NO_DEADLINE;
    if (clock_now() < self->next_tick)
        return self->next_tick;

    bool was_watching = word_load(watching);
    bool busy = watch(self, pool);

    if (busy != was_watching)
        word_publish(watching, busy);
    if (stall_any(&pool->storage) && !word_load(&pool->member.roster->dismissed))
        relieve(self, children);
    self->next_tick = busy || was_watching ? clock_after_ms(TICK_MS) : 0;
    return self->next_tick ? self->next_tick : NO_DEADLINE;
}
