/* state.c - the figures of a pool's dealings with an object store. */
#include "remote/state.h"

#include <string.h>

const char *
remote_role_name(enum remote_role role)
{
    return role == REMOTE_WRITER ? "writer" : role == REMOTE_FOLLOWER ? "follower" : "none";
}

uint64_t
remote_lag_ms(const struct remote_state *state)
{
    uint64_t since = word_load(&state->behind_since);
    uint64_t now = clock_now();

    return since && now > since ? (now - since) / NS_PER_MS : 0;
}

int
remote_open_store(const struct settings *settings, struct store **store)
{
    return store_open(settings->remote, settings->remote_endpoint, settings->remote_region, store);
}

void
remote_note_error(struct remote_state *state, int status)
{
    wal_error_store(&state->last_error, status);
    word_store(&state->last_error_s, (AO_t) time(NULL));
}

void
remote_count(struct remote_state *state, const struct member *member, struct store *store)
{
    struct store_totals *totals = &store->totals;
    const uint64_t *requests = totals->requests;

    member_count(member, COUNT_REMOTE_READS, requests[STORE_GET] + requests[STORE_LIST]);
    member_count(member, COUNT_REMOTE_WRITES, requests[STORE_PUT]);
    member_count(member, COUNT_REMOTE_DELETES, requests[STORE_DELETE]);
    member_count(member, COUNT_REMOTE_BYTES_SENT, totals->bytes_sent);
    member_count(member, COUNT_REMOTE_BYTES_RECEIVED, totals->bytes_received);
    member_count(member, COUNT_REMOTE_FAILURES, totals->failures);
    if (totals->failures > 0)
        remote_note_error(state, fail(EIO, "%s", totals->last_failure));
    memset(totals, 0, offsetof(struct store_totals, last_failure));
}
