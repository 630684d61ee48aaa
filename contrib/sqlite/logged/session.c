/* session.c - see session.h. */
#include "contrib/sqlite/logged/session.h"

#include "contrib/sqlite/logged/commit.h"
#include "contrib/sqlite/logged/journal.h"

#include <errno.h>
#include <stdio.h>

static struct attachment *
attachment_of(struct session *self)
{
    return &self->tenancy.store.attachment;
}

/* After a crash, other commits can bring the change counter back to what SQLite has cached. */
static bool
lost_pool(struct session *self, int status)
{
    if (!tenancy_lose(&self->tenancy, status))
        return false;
    self->cache_is_wrong = true;
    return true;
}

static int
take_mark(struct session *self)
{
    return attachment_check(attachment_of(self), pp_mark(attachment_of(self)->handles.backend, &self->mark));
}

static int
await_mark(struct session *self)
{
    return attachment_check(attachment_of(self),
                            pp_await(attachment_of(self)->handles.backend, self->mark, 0));
}

/* Takes SHARED. A journal that is not empty then is one whose writer did not finish, so we do. */
static int
start_reading(struct session *self, bool will_write, struct snapshot *snapshot)
{
    struct store *store = &self->tenancy.store;
    struct locks *locks = &self->tenancy.locks;
    uint64_t journal_bytes;
    int status = tenancy_begin(&self->tenancy, true);

    if (status == 0 && will_write)
        locks_queue(locks);
    if (status < 0 || (status = locks_raise(locks, SQLITE_LOCK_SHARED)) < 0 ||
        (status = store_size(store, store->journal, &journal_bytes)) < 0)
        return status;
    if (journal_bytes > 0) {
        if ((status = locks_raise(locks, SQLITE_LOCK_EXCLUSIVE)) < 0 || (status = journal_apply(store)) < 0)
            return status;
        locks_lower(locks, SQLITE_LOCK_SHARED);
    }
    return store_snapshot(store, snapshot);
}

static int
begin(struct session *self, bool will_write)
{
    int status;

    do {
        if ((status = start_reading(self, will_write, &self->draft.base)) == 0)
            status = take_mark(self);
    } while (lost_pool(self, status));
    if (status < 0)
        locks_lower(&self->tenancy.locks, SQLITE_LOCK_NONE);
    draft_discard(&self->draft);
    return status;
}

/* If no commit that we saw was lost, then the same change counter means the same database. */
static int
try_to_resume(struct session *self)
{
    struct attachment *attachment = attachment_of(self);
    struct snapshot now;
    int status = start_reading(self, false, &now);

    if (status < 0 || (status = await_mark(self)) < 0)
        return status;
    if (now.counter == self->draft.base.counter)
        return locks_raise(&self->tenancy.locks, self->level);
    (void) snprintf(attachment->message, sizeof attachment->message,
                    "%s was changed while this transaction had lost its locks", attachment->path);
    return -ESTALE;
}

static int
resume(struct session *self)
{
    struct attachment *attachment = attachment_of(self);

    while (self->tenancy.locks.level < self->level) {
        int status = try_to_resume(self);

        if (status == 0 || lost_pool(self, status))
            continue;
        locks_lower(&self->tenancy.locks, SQLITE_LOCK_NONE);
        if (status != -EAGAIN || !attachment_wait(attachment))
            return status;
    }
    return 0;
}

int
session_lock(struct session *self, int level, bool will_write)
{
    int status;

    if (self->level == SQLITE_LOCK_NONE)
        status = begin(self, will_write);
    else
        while ((status = resume(self)) == 0 &&
               lost_pool(self, status = locks_raise(&self->tenancy.locks, level)))
            continue;
    if (status == 0 && level > self->level)
        self->level = level;
    return status;
}

void
session_unlock(struct session *self, int level)
{
    locks_lower(&self->tenancy.locks, level);
    draft_discard(&self->draft);
    if (level < self->level)
        self->level = level;
}

int
session_read(struct session *self, void *to, size_t length, uint64_t offset)
{
    int status;

    while ((status = resume(self)) == 0 &&
           lost_pool(self, status = draft_read(&self->draft, to, length, offset)))
        continue;
    return status;
}

int
session_write(struct session *self, const void *from, size_t length, uint64_t offset)
{
    int status;

    while ((status = resume(self)) == 0 &&
           lost_pool(self, status = draft_write(&self->draft, from, length, offset)))
        continue;
    return status;
}

int
session_commit(struct session *self)
{
    int status;

    if (draft_is_empty(&self->draft))
        return 0;
    while ((status = resume(self)) == 0 &&
           lost_pool(self, status = commit_draft(&self->draft, &self->cache_is_wrong)))
        continue;
    if (status == 0 && take_mark(self) < 0)
        self->mark = PP_LATEST - 1; /* the pool has just closed, and the next will not vouch for this */
    if (status < 0 && !lost_pool(self, status))
        locks_lower(&self->tenancy.locks, SQLITE_LOCK_NONE); /* so that the journal is looked at again */
    return status;
}

/* A mark outlives its pool, so the next one can say whether the commit did. */
int
session_await(struct session *self)
{
    int status;

    while ((status = attachment_renew(attachment_of(self), true)) == 0 &&
           lost_pool(self, status = await_mark(self)))
        continue;
    return status;
}
