/* await.c - waits for the publisher. */
#include "remote/publisher.h"

#include "shmem/bell.h"
#include "wal/await.h"

#include <inttypes.h>

static void
wake_publisher(const struct member *member)
{
    wake_slot_again(member, member_publisher_slot(member), wait_key_of(WAIT_COMMITS, 0));
}

/* -EAGAIN, with no message, if there is still hope. */
static int
check(const struct wal *wal, const struct remote_state *state, uint64_t mark)
{
    bool is_fenced = word_load(&wal->member->roster->is_fenced);

    if (word_load(&state->published) > mark)
        return 0;
    if (is_fenced)
        return fail(ENOTRECOVERABLE, "this pool cannot publish mark %" PRIu64 ": %.1200s", mark,
                    state->outcome.message);

    int status = word_load(&wal->state->durable) < mark ? wal_check(wal) : 0;

    return status < 0 ? status : -EAGAIN;
}

int
publisher_request(struct wal *wal, struct remote_state *state, uint64_t mark)
{
    int status = check(wal, state, mark);

    if (status == -EAGAIN) {
        word_raise(&state->requested, mark + 1);
        (void) wal_request(wal, mark);
        wake_publisher(wal->member);
    }
    return status;
}

static int
fail_late(const struct remote_state *state)
{
    bool has_error = word_load(&state->last_error.code);

    return fail(ETIMEDOUT,
                "the object store does not have those commits yet, and lock_timeout is up%s%.1200s",
                has_error ? "; its last error: " : "", has_error ? state->last_error.message : "");
}

int
publisher_await(struct wal *wal, struct remote_state *state, uint64_t mark)
{
    struct member *member = wal->member;
    wait_key key = wait_key_of(WAIT_PUBLISHED, 0);
    int status = publisher_request(wal, state, mark);

    if (status == -EAGAIN && member->listens) {
        bell_listen(member, key);
        status = check(wal, state, mark);
        return status == -EAGAIN ? -EINPROGRESS : status;
    }

    uint32_t timeout = member_own_setting(member, lock_timeout);
    struct waiter waiter = wait_begin(member, key, timeout ? clock_after_ms(timeout) : NO_DEADLINE);
    int waited = 0;

    waiter.spins_left = 0;
    while (status == -EAGAIN && waited == 0) {
        waited = wait_step(&waiter, NULL, 0);
        status = check(wal, state, mark);
    }
    wait_end(&waiter);
    return status != -EAGAIN ? status : waited == -ETIMEDOUT ? fail_late(state) : waited;
}

bool
publisher_finish(const struct member *member, struct remote_state *state)
{
    if (remote_role_of(&member->settings) != REMOTE_WRITER || word_load(&state->has_finished))
        return true;
    if (!word_load(&state->finishing_since)) {
        word_publish(&state->finishing_since, clock_now());
        wake_publisher(member);
    }
    return false;
}

int
publisher_outcome(const struct remote_state *state)
{
    int code = (int) word_load(&state->outcome.code);

    return code ? fail(code, "%s", state->outcome.message) : 0;
}
