/* linger.c - see linger.h. */
#include "contrib/sqlite/linger.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    LINGER_US = 200000,
    US_PER_S = 1000000,
    NS_PER_US = 1000,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char path[PATH_MAX]; /* of the database that was closed last */
    uint64_t expiry_us;
    struct handles handles;
    bool has_thread;
} last;

static uint64_t
now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * US_PER_S + (uint64_t) now.tv_nsec / NS_PER_US;
}

static void
lock_last(void)
{
    pthread_mutex_lock(&lock);
}

static void
unlock_last(void)
{
    pthread_mutex_unlock(&lock);
}

/* With the lock held, so that no fork or exit comes half way through. */
static void
let_go(void)
{
    pp_detach(last.handles.backend);
    last.handles = (struct handles){0};
}

static void
unlock_in_child(void)
{
    last.has_thread = false;
    unlock_last();
}

__attribute__((constructor)) static void
watch_forks(void)
{
    pthread_atfork(lock_last, unlock_last, unlock_in_child);
}

/* Or the pool would report a backend that ended without detaching. */
__attribute__((destructor)) static void
let_go_at_exit(void)
{
    lock_last();
    let_go();
    unlock_last();
}

static void *
await_expiry(void *arg)
{
    lock_last();
    for (uint64_t now; (now = now_us()) < last.expiry_us;) {
        useconds_t left = (useconds_t) (last.expiry_us - now);

        unlock_last();
        usleep(left);
        lock_last();
    }
    let_go();
    last.has_thread = false;
    unlock_last();
    return arg;
}

/* It must take none of the program's signals. */
static bool
start_thread(void)
{
    sigset_t all;
    sigset_t usual;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    last.has_thread = pthread_create(&thread, NULL, await_expiry, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (last.has_thread)
        pthread_detach(thread);
    return last.has_thread;
}

void
linger_offer(const char *path, struct handles *handles)
{
    uint64_t now = now_us();

    lock_last();
    let_go();
    if (now >= last.expiry_us || strcmp(path, last.path) != 0) {
        (void) snprintf(last.path, sizeof last.path, "%s", path);
    } else if ((last.has_thread || start_thread()) && pp_close(handles->database) == 0 &&
               pp_close(handles->ledger) == 0) {
        last.handles = (struct handles){.backend = handles->backend, .pool_length = handles->pool_length};
        *handles = (struct handles){0};
    }
    last.expiry_us = now + LINGER_US;
    unlock_last();
}

bool
linger_take(const char *path, struct handles *handles)
{
    lock_last();

    bool found = last.handles.backend && strcmp(path, last.path) == 0;

    if (found) {
        *handles = last.handles;
        last.handles = (struct handles){0};
    }
    unlock_last();
    return found;
}
