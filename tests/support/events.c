/* events.c - for tests that wait as an event loop does. */
#include "tests/support/events.h"

#include <poll.h>
#include <unistd.h>

bool
events_come_within(pp_backend *backend, int ms)
{
    struct pollfd wanted = {.events = POLLIN};

    assert_ok(pp_event_fd(backend, &wanted.fd));
    return TEMP_FAILURE_RETRY(poll(&wanted, 1, ms)) == 1;
}

void
events_await(pp_backend *backend)
{
    ck_assert(events_come_within(backend, -1));
    assert_ok(pp_event_clear(backend));
}

void
events_settle(pp_backend *backend)
{
    do
        assert_ok(pp_event_clear(backend));
    while (events_come_within(backend, ASYNC_NET_MS + 5));
}

bool
events_were_rung(const pp_backend *backend)
{
    const struct member *member = &backend->pool.member;

    return word_load(&member->bells[member->slot].state) == BELL_RUNG;
}

int
events_pin(pp_backend *backend, pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    int status;

    events_repeat(backend, status, pp_pin(file, block, flags | PP_ASYNC, page));
    return status;
}
