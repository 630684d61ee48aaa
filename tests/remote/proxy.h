/*
 * proxy.h - an HTTP proxy on the loopback address that delays, loses and fails requests to a store there.
 *
 * It is a child of its caller, and ends with it. The two share this struct, so its rules can be changed at
 * any time. It needs nothing of the harness, since the benchmark uses it too.
 */
#ifndef TESTS_REMOTE_PROXY_H
#define TESTS_REMOTE_PROXY_H

#include <stdatomic.h>

enum fate {
    /* The store never sees the request. */
    FATE_REQUEST_LOST,
    FATE_SILENCE, /* and the connection stays open */
    FATE_500,
    FATE_503,

    /* The store carries it out. */
    FATE_REPLY_LOST,
    FATE_REPLY_CUT,
    FATE_500_THOUGH_DONE,
    FATE_LATE,  /* a while after its connection was broken */
    FATE_STALL, /* a while later, and it is answered */
    FATE_PASS,
    FATES
};

struct proxy {
    char endpoint[32];                 /* "http://127.0.0.1:PORT" */
    atomic_uint delay_ms;              /* added to each request */
    atomic_uint percent[FATE_PASS];    /* of requests. The rest pass. */
    atomic_uint met[FATES];            /* so far */
    atomic_uint delayed, most_delayed; /* now, and ever at one time */
    atomic_uint_fast64_t random;
};

/* `store` is an endpoint like the proxy's own. NULL, with errno set, if it cannot start. */
struct proxy *proxy_start(const char *store);
/* From now on every request meets that fate. */
void proxy_doom(struct proxy *self, enum fate fate);

#endif
