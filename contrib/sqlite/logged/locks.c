/* locks.c - see locks.h. */
#include "contrib/sqlite/logged/locks.h"

#include <errno.h>
#include <string.h>

/* Long enough for many commits to go before us, and short beside any busy_timeout. */
#define PATIENCE "10ms"

void
locks_forget(struct locks *self)
{
    *self = (struct locks){.attachment = self->attachment};
}

int
locks_prepare(struct locks *self)
{
    const struct handles *handles = &self->attachment->handles;
    uint64_t bytes;
    pp_block first;
    int status = pp_size(handles->ledger, &bytes);

    if (status == 0 && bytes < LOCK_PAGES * pp_page_size(handles->backend))
        status = pp_extend(handles->ledger, LOCK_PAGES, &first);
    if (status == 0)
        status = pp_set(handles->backend, "lock_timeout", PATIENCE);
    return attachment_check(self->attachment, status);
}

static int
take(struct locks *self, enum lock_page page, unsigned flags)
{
    return pp_pin(self->attachment->handles.ledger, page, flags, &self->pages[page]);
}

static void
drop(struct locks *self, enum lock_page page)
{
    if (self->pages[page].data)
        pp_release(&self->pages[page]);
}

void
locks_queue(struct locks *self)
{
    (void) take(self, PAGE_TURN, PP_EXCLUSIVE);
}

/* The pool has no upgrade outside a transaction. We hold PAGE_WRITE, so no writer can use the gap. */
static int
relock_for_reading(struct locks *self, unsigned mode)
{
    pp_unlock(&self->pages[PAGE_READ]);
    return pp_lock(&self->pages[PAGE_READ], mode);
}

static int
step_up(struct locks *self)
{
    int status;

    switch (self->level) {
    case SQLITE_LOCK_NONE:
        if ((status = take(self, PAGE_PENDING, PP_SHARED)) == 0)
            status = take(self, PAGE_READ, PP_SHARED);
        drop(self, PAGE_PENDING);
        return status;
    case SQLITE_LOCK_SHARED: /* its holder may be waiting for our shared lock */
        return take(self, PAGE_WRITE, PP_EXCLUSIVE | PP_NOWAIT);
    case SQLITE_LOCK_RESERVED:
        return take(self, PAGE_PENDING, PP_EXCLUSIVE);
    default:
        if ((status = relock_for_reading(self, PP_EXCLUSIVE)) < 0)
            (void) pp_lock(&self->pages[PAGE_READ], PP_SHARED);
        return status;
    }
}

int
locks_raise(struct locks *self, int level)
{
    for (; self->level < level; self->level++) {
        int status = attachment_check(self->attachment, step_up(self));

        if (status < 0)
            return status == -ETIMEDOUT || status == -EDEADLK ? -EAGAIN : status;
    }
    return 0;
}

/* The turn goes last, so that the next writer wakes to find all the others free. */
void
locks_lower(struct locks *self, int level)
{
    if (level == SQLITE_LOCK_SHARED && self->level > level && relock_for_reading(self, PP_SHARED) < 0)
        level = SQLITE_LOCK_NONE;
    for (enum lock_page page = level == SQLITE_LOCK_NONE ? PAGE_READ : PAGE_PENDING; page < LOCK_PAGES;
         page++)
        drop(self, page);
    if (level < self->level)
        self->level = level;
}
