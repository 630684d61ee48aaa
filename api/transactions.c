/* transactions.c - the public calls that begin and end a backend's changes. */
#include "api/entry.h"
#include "bufmgr/commit.h"
#include "proc/backend.h"

int
pp_begin(pp_backend *backend, unsigned flags)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status == 0 && flags)
        return fail_flags(__func__, flags);
    return status < 0 ? status : transaction_begin(&backend->pool.bufmgr);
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

    if (status == 0 || status == -ESHUTDOWN)
        transaction_roll_back(&backend->pool.bufmgr);
    return status;
}
