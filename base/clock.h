/* clock.h - monotonic time, in nanoseconds. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NO_DEADLINE UINT64_MAX

static inline uint64_t
clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * NS_PER_S + (uint64_t) now.tv_nsec;
}

/* The one exception: for times that are stored, or shown. */
static inline uint64_t
clock_since_1970(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t) now.tv_sec * NS_PER_S + (uint64_t) now.tv_nsec;
}

static inline uint64_t
clock_after_ms(uint64_t ms)
{
    return clock_now() + ms * NS_PER_MS;
}

static inline struct timespec
clock_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t) (ns / NS_PER_S), .tv_nsec = (long) (ns % NS_PER_S)};
}

/* A signal may cut it short. */
static inline void
clock_sleep(uint64_t ns)
{
    struct timespec duration = clock_timespec(ns);

    nanosleep(&duration, NULL);
}

#endif
