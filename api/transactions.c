/* transactions.c - the public calls that begin and end a backend's changes, and wait for the log. */
#include "api/entry.h"
#include "bufmgr/async.h"
#include "bufmgr/commit.h"
#include "bufmgr/follow.h"
#include "proc/backend.h"
#include "remote/publisher.h"
#include "wal/await.h"

int
pp_begin(pp_backend *backend, unsigned flags)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status == 0 && flags)
        return fail_flags(__func__, flags);
    if (status < 0)
        return status;
    wait_forget_interrupt(&backend->pool.member);
    return transaction_begin(&backend->pool.bufmgr);
}

int
pp_commit(pp_backend *backend)
{
    if (unlikely(!backend))
        return fail_null(__func__);

    struct bufmgr *self = &backend->pool.bufmgr;
    int status = entry_check(self);

    if (unlikely(status == -ESHUTDOWN))
        transaction_roll_back(self);
    return status < 0 ? status : self->transaction.open ? transaction_commit(self) : commit_edits(self);
}

int
pp_rollback(pp_backend *backend)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status == -ESHUTDOWN)
        transaction_roll_back(&backend->pool.bufmgr);
    return status < 0 ? status : transaction_roll_back(&backend->pool.bufmgr);
}

int
pp_mark(pp_backend *backend, uint64_t *mark)
{
    int status = backend && mark ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (mark)
        *mark = status != 0                   ? 0
                : backend->pool.bufmgr.follow ? follow_mark(&backend->pool.bufmgr)
                                              : wal_mark(&backend->pool.wal);
    return status;
}

static int
await_on_follower(struct bufmgr *self, uint64_t mark, unsigned flags)
{
    if (mark == PP_LATEST)
        return 0;
    if (!(flags & PP_ASYNC) || (flags & PP_NOWAIT))
        return follow_await(self, mark, flags);

    int status = async_begin(self, 0);

    return async_end(self, status < 0 ? status : follow_await(self, mark, flags));
}

static int
await_on_writer(struct pool *pool, uint64_t mark, unsigned flags)
{
    struct wal *wal = &pool->wal;
    bool is_remote = flags & PP_REMOTE;

    if (!(flags & PP_NOWAIT))
        return is_remote ? publisher_await(wal, pool->remote, mark) : wal_await(wal, mark);

    int status = is_remote ? publisher_request(wal, pool->remote, mark) : wal_request(wal, mark);

    if (status != -EAGAIN)
        return status;
    return fail(EAGAIN, "those commits are not %s yet, and PP_NOWAIT was given",
                is_remote ? "published" : "durable");
}

int
pp_await(pp_backend *backend, uint64_t mark, unsigned flags)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status < 0)
        return status;
    if (flags & ~(PP_NOWAIT | PP_ASYNC | PP_REMOTE))
        return fail_flags(__func__, flags);
    if ((flags & PP_REMOTE) && remote_role_of(&backend->pool.member.settings) == REMOTE_NONE)
        return fail(EINVAL, "pp_await: PP_REMOTE needs a pool with the setting remote=s3://bucket/prefix");
    if ((flags & PP_ASYNC) && mark == PP_LATEST)
        return fail(EINVAL,
                    "pp_await: PP_LATEST would be a later mark at each try; with PP_ASYNC, use pp_mark");
    if (backend->pool.bufmgr.follow)
        return await_on_follower(&backend->pool.bufmgr, mark, flags);

    struct wal *wal = &backend->pool.wal;

    if (mark == PP_LATEST)
        mark = wal_mark(wal);
    else if ((status = wal_check_mark(wal, mark)) < 0)
        return status;
    if (!(flags & PP_ASYNC) || (flags & PP_NOWAIT))
        return await_on_writer(&backend->pool, mark, flags);
    status = async_begin(&backend->pool.bufmgr, 0);
    return async_end(&backend->pool.bufmgr,
                     status < 0 ? status : await_on_writer(&backend->pool, mark, flags));
}
