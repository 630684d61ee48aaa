/* marks.c - the stress test's marks and awaits, which say what a crash must not lose. */
#include "cli/stress/actor.h"

#include <errno.h>
#include <inttypes.h>

static int
take_mark(struct actor *actor, uint64_t *mark, struct horizon *horizon)
{
    AO_t earlier = AO_load_acquire(&actor->board->latest_mark);

    *horizon = horizon_now(actor->board);

    int status = pp_mark(actor->backend, mark);

    if (status == 0 && *mark < earlier)
        return actor_fail(actor, "pp_mark gave %" PRIu64 " after %zu", *mark, (size_t) earlier);
    raise_to(&actor->board->latest_mark, *mark);
    return status;
}

static int
await_mark(struct actor *actor, uint64_t mark, const struct horizon *horizon, unsigned flags)
{
    int status = pp_await(actor->backend, mark, flags);

    if (status != 0)
        return status == -EAGAIN && flags == PP_NOWAIT ? 0 : status;
    horizon_raise(&actor->board->acknowledged, horizon);
    if (mark != PP_LATEST)
        raise_to(&actor->board->acknowledged_mark, mark);
    return 0;
}

int
actor_await_latest(struct actor *actor)
{
    struct horizon horizon = horizon_now(actor->board);

    return await_mark(actor, PP_LATEST, &horizon, 0);
}

/* Leaves it in the seat, perhaps for another backend, or another pool. */
int
stress_mark(struct actor *actor)
{
    struct kept_mark *kept = &actor->seat->kept;

    AO_store_full(&kept->fate, MARK_NONE);

    int status = take_mark(actor, &kept->mark, &kept->horizon);

    if (status == 0)
        AO_store_release(&kept->fate, MARK_SAFE);
    return status;
}

int
stress_await(struct actor *actor)
{
    const struct kept_mark *kept = &actor->seat->kept;

    if (kept->fate != MARK_SAFE || actor_one_in(actor, 4))
        return actor_await_latest(actor);
    return await_mark(actor, kept->mark, &kept->horizon, actor_one_in(actor, 2) ? PP_NOWAIT : 0);
}

int
actor_check_old_marks(struct actor *actor)
{
    struct kept_mark *kept = &actor->seat->kept;
    AO_t acknowledged = AO_load_acquire(&actor->board->acknowledged_mark);

    if (acknowledged != 0 && pp_await(actor->backend, acknowledged, PP_NOWAIT) != 0)
        return actor_fail(actor, "a mark that was awaited is no longer durable: %s", pp_errmsg());
    if (kept->fate != MARK_IN_DOUBT && kept->fate != MARK_LOST)
        return 0;

    int status = pp_await(actor->backend, kept->mark, 0);

    if (status == 0 && kept->fate == MARK_LOST)
        return actor_fail(actor,
                          "pp_await calls mark %" PRIu64 " durable, though a crash lost some of its commits",
                          kept->mark);
    if (status != 0 && status != -ENOTRECOVERABLE)
        return actor_fail(actor, "await after a crash: %s", pp_errmsg());
    AO_store_release(&kept->fate, MARK_NONE);
    return 0;
}
