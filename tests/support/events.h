/* events.h - for tests that wait as an event loop does. */
#ifndef TESTS_SUPPORT_EVENTS_H
#define TESTS_SUPPORT_EVENTS_H

#include "bufmgr/async.h"
#include "shmem/bell.h"
#include "tests/support/deaths.h"

/* Is the backend's descriptor readable, or does it become so in that time? */
bool events_come_within(pp_backend *backend, int ms);
/* Waits until it is readable, and clears it. */
void events_await(pp_backend *backend);
/* Clears it until it has stayed quiet for longer than its timer takes. */
void events_settle(pp_backend *backend);
/* Has somebody rung the bell? Unlike the descriptor, that owes nothing to the timer. */
bool events_were_rung(const pp_backend *backend);

/* Repeats the call after each event, and leaves its last result in `status`. */
#define events_repeat(backend, status, call)                                                                 \
    while (((status) = (call)) == -EINPROGRESS)                                                              \
    events_await(backend)

/* pp_pin with PP_ASYNC, repeated until it has an answer. */
int events_pin(pp_backend *backend, pp_file *file, pp_block block, unsigned flags, pp_page *page);

#define assert_in_progress(call) assert_fails(call, EINPROGRESS, "PP_ASYNC")

#endif
