/*
 * sweep.c - deletes what no retained HEAD needs.
 *
 * Each base holds a HEAD of the one before, so the history is a chain. We go back along it to the base that
 * was in force remote_retention ago. Whatever is older than that base, and is not used by it, can go (R3),
 * the leavings of dead writers too. So a writer that has been fenced deletes nothing that its successor
 * needs.
 */
#include "remote/publishing.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    DELETES_AT_ONCE = 8,
    SWEEPS_IN_RETENTION = 16,
    LISTING_PATIENCE_MS = 60 * 1000,
    PAST_THE_BOUND = 1
};

struct sweeper {
    struct publisher *publisher;
    const char *folder;
    uint64_t bound;
    struct bucket_uses kept;
    struct store_request requests[DELETES_AT_ONCE];
    uint64_t started, ended;
};

static int
yield(struct publisher *self)
{
    int status =
        word_load(&self->state->finishing_since) ? fail(ECANCELED, "the pool is stopping") : pump(self);

    return status < 0 ? status : copying_serve_images(self);
}

static int
await_deletes(struct sweeper *self, uint64_t most_left)
{
    int status = 0;

    while (status == 0 && self->started - self->ended > most_left)
        status = store_await(self->publisher->bucket.store, &self->requests[self->ended++ % DELETES_AT_ONCE]);
    return status;
}

/* Only keys of our own making: the prefix may hold other things. */
static int
visit(void *sweeper, const char *name, uint64_t bytes, time_t modified)
{
    struct sweeper *self = sweeper;
    uint64_t number = strtoull(name, NULL, 16);
    size_t digits = strspn(name, "0123456789abcdef");

    (void) bytes, (void) modified;
    if (digits != 2 * sizeof number || name[digits + strspn(name + digits, "-0123456789abcdef")])
        return 0;
    if (number >= self->bound)
        return PAST_THE_BOUND;
    if (uses_find(&self->kept, number))
        return 0;

    int status = await_deletes(self, DELETES_AT_ONCE - 1);
    struct store_request *request = &self->requests[self->started % DELETES_AT_ONCE];

    if (status < 0)
        return status;
    *request = (struct store_request){STORE_DELETE, .deadline = NO_DEADLINE};
    (void) snprintf(request->key, sizeof request->key, "%s%s", self->folder, name);
    store_start_awaited(self->publisher->bucket.store, request);
    self->started++;
    return yield(self->publisher);
}

static int
sweep_folder(struct sweeper *self, const char *folder, uint64_t bound)
{
    struct store *store = self->publisher->bucket.store;

    self->folder = folder;
    self->bound = bound;

    int status = store_list(store, folder, LISTING_PATIENCE_MS, visit, self);

    if (status >= 0)
        status = await_deletes(self, 0);
    while (self->ended < self->started)
        store_abandon(store, &self->requests[self->ended++ % DELETES_AT_ONCE]);
    return status;
}

/* Bases go first, so that the chain never leads to one whose segments are gone. */
static int
sweep_before(struct publisher *self, const struct bucket_head *oldest)
{
    struct sweeper *sweeper = calloc(1, sizeof *sweeper);
    struct manifest manifest = {0};

    if (!sweeper)
        return fail_os(ENOMEM, "cannot delete old objects");
    sweeper->publisher = self;

    int status = bucket_read_base(&self->bucket, oldest, &manifest);

    if (status == 0 && (status = sweep_folder(sweeper, BUCKET_BASE_FOLDER, oldest->base)) == 0 &&
        (status = sweep_folder(sweeper, BUCKET_LOG_FOLDER, oldest->first_log)) == 0 &&
        (status = manifest_sum_uses(&manifest, &sweeper->kept)) == 0)
        status = sweep_folder(sweeper, BUCKET_SEGMENT_FOLDER, oldest->base);
    manifest_clear(&manifest);
    free(sweeper->kept.list);
    free(sweeper);
    return status;
}

int
sweep(struct publisher *self)
{
    uint64_t retention_ns = member_setting(self->member, remote_retention) * NS_PER_MS;
    uint64_t now = clock_since_1970();
    struct bucket_head oldest = self->bucket.head;
    uint64_t next_ns = NO_DEADLINE; /* from now until the next base is that old */
    int status = 0;

    /* The chain ends early if the retention has been raised. Then there is nothing to delete yet. */
    while (status == 0 && oldest.base && oldest.whole_ns + retention_ns > now) {
        next_ns = oldest.whole_ns + retention_ns - now;
        if ((status = bucket_read_previous(&self->bucket, &oldest, &oldest)) == 0)
            status = yield(self);
    }
    if (status == 0 && oldest.base && oldest.base != self->swept_base &&
        (status = sweep_before(self, &oldest)) == 0)
        self->swept_base = oldest.base;
    self->sweep_at =
        next_ns == NO_DEADLINE ? next_ns : clock_now() + max_u64(next_ns, retention_ns / SWEEPS_IN_RETENTION);
    return status == -EBADMSG ? 0 : status;
}
