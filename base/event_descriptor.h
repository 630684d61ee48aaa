/*
 * event_descriptor.h - one descriptor for a program to poll: an epoll set of a datagram socket, a timer, and
 * the end of a connection.
 *
 * The program may close any of them (descriptor.h), and all epoll sets and timers share one inode. So the
 * timer's tag is its interval, which is years long, and the set's is that it contains our socket or our
 * timer.
 */
#ifndef BASE_EVENT_DESCRIPTOR_H
#define BASE_EVENT_DESCRIPTOR_H

#include "base/descriptor.h"

struct event_descriptor {
    int set; /* -1 if there is none */
    struct kept_descriptor socket;
    int timer;
    uint64_t timer_tag;
    uint64_t due; /* when the timer rings, or NO_DEADLINE */
};

#define NO_EVENT_DESCRIPTOR                                                                                  \
    ((struct event_descriptor){.set = -1, .socket = NO_DESCRIPTOR, .timer = -1, .due = UINT64_MAX})

/* Takes over `socket`, even if it fails, and only watches `connection`. */
int event_descriptor_open(struct event_descriptor *self, int socket, int connection);
/* Has the program left all of it alone? */
bool event_descriptor_is_whole(struct event_descriptor *self);
/* Closes what is still ours. That changes nothing for another process that shares it. */
void event_descriptor_close(struct event_descriptor *self);

/* Makes it readable at that time, if not before. These two give -EBADF if the program has closed a part. */
int event_descriptor_ring_by(struct event_descriptor *self, uint64_t when);
/* Makes it unreadable, and stops the timer. */
int event_descriptor_clear(struct event_descriptor *self);

#endif
