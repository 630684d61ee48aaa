/* event_descriptor.c - one descriptor for a program to poll. */
#include "base/event_descriptor.h"

#include "base/clock.h"
#include "base/error.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define TEN_YEARS (NS_PER_S * 3600 * 24 * 3650)

enum {
    DATAGRAMS_AT_ONCE = 4
};

/* Setting it also forgets that it has rung. */
static int
set_timer(struct event_descriptor *self, uint64_t when)
{
    struct itimerspec setting = {.it_interval = clock_timespec(self->timer_tag)};

    if (when != NO_DEADLINE)
        setting.it_value = clock_timespec(when | 1); /* 0 would stop it */
    self->due = when;
    return timerfd_settime(self->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static bool
has_timer(struct event_descriptor *self)
{
    struct timespec tag = clock_timespec(self->timer_tag);
    struct itimerspec setting;

    if (timerfd_gettime(self->timer, &setting) != 0 || setting.it_interval.tv_sec != tag.tv_sec ||
        setting.it_interval.tv_nsec != tag.tv_nsec)
        self->timer = -1;
    return self->timer >= 0;
}

static int
watch(const struct event_descriptor *self, int how, int fd, uint32_t events)
{
    return epoll_ctl(self->set, how, fd, &(struct epoll_event){.events = events});
}

static bool
has_set(struct event_descriptor *self)
{
    int member = has_timer(self) ? self->timer : descriptor_recall(&self->socket);

    return member >= 0 && watch(self, EPOLL_CTL_MOD, member, EPOLLIN) == 0;
}

int
event_descriptor_open(struct event_descriptor *self, int socket, int connection)
{
    *self = NO_EVENT_DESCRIPTOR;
    self->socket = descriptor_keep(socket);
    self->timer_tag = TEN_YEARS + clock_now();
    if ((self->set = descriptor_lift(epoll_create1(EPOLL_CLOEXEC))) >= 0 &&
        (self->timer = descriptor_lift(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC))) >= 0 &&
        set_timer(self, NO_DEADLINE) == 0 && watch(self, EPOLL_CTL_ADD, self->timer, EPOLLIN) == 0 &&
        watch(self, EPOLL_CTL_ADD, self->socket.fd, EPOLLIN) == 0 &&
        watch(self, EPOLL_CTL_ADD, connection, EPOLLRDHUP) == 0)
        return 0;

    int status = fail_errno("cannot make a descriptor for events");

    descriptor_close(&self->set);
    descriptor_close(&self->timer);
    descriptor_discard(&self->socket);
    return status;
}

bool
event_descriptor_is_whole(struct event_descriptor *self)
{
    return self->set >= 0 && has_set(self) && self->timer >= 0 && descriptor_recall(&self->socket) >= 0;
}

void
event_descriptor_close(struct event_descriptor *self)
{
    if (self->set >= 0 && has_set(self))
        descriptor_close(&self->set);
    descriptor_close(&self->timer); /* has_set() has checked its tag */
    descriptor_discard(&self->socket);
    *self = NO_EVENT_DESCRIPTOR;
}

static int
fail_lost(void)
{
    return fail(EBADF, "the program has closed one of the library's descriptors for events; "
                       "pp_event_fd makes new ones");
}

int
event_descriptor_ring_by(struct event_descriptor *self, uint64_t when)
{
    if (self->set < 0 || when >= self->due)
        return 0;
    return has_timer(self) && set_timer(self, when) == 0 ? 0 : fail_lost();
}

int
event_descriptor_clear(struct event_descriptor *self)
{
    struct mmsghdr datagrams[DATAGRAMS_AT_ONCE] = {0};

    if (self->set < 0)
        return 0;
    if (descriptor_recall(&self->socket) < 0 ||
        (self->due != NO_DEADLINE && (!has_timer(self) || set_timer(self, NO_DEADLINE) != 0)))
        return fail_lost();
    while (recvmmsg(self->socket.fd, datagrams, DATAGRAMS_AT_ONCE, MSG_DONTWAIT, NULL) == DATAGRAMS_AT_ONCE)
        continue;
    return 0;
}
