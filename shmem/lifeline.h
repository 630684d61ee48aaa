/*
 * lifeline.h - shows that a process lives, to others, at the cost of one load.
 *
 * It is a robust mutex that nobody else waits for. Its futex word holds the owner's thread id, which the
 * kernel replaces by FUTEX_OWNER_DIED when the owner ends.
 */
#ifndef SHMEM_LIFELINE_H
#define SHMEM_LIFELINE_H

#include "shmem/atomic.h"

#include <linux/futex.h>
#include <pthread.h>

struct lifeline {
    pthread_mutex_t mutex;
};

/* Returns 0 or an errno. That depends on the machine alone, so if one call succeeds they all do. */
static inline int
lifeline_init(struct lifeline *lifeline)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);

    int error = pthread_mutex_init(&lifeline->mutex, &attributes);

    pthread_mutexattr_destroy(&attributes);
    return error;
}

/* Waits until its present holder, if any, lets go or dies. */
static inline void
lifeline_hold(struct lifeline *lifeline)
{
    if (pthread_mutex_lock(&lifeline->mutex) != 0)
        pthread_mutex_consistent(&lifeline->mutex);
}

static inline void
lifeline_drop(struct lifeline *lifeline)
{
    pthread_mutex_unlock(&lifeline->mutex);
}

static inline bool
lifeline_held(const struct lifeline *lifeline)
{
    return AO_int_load_acquire((const unsigned *) &lifeline->mutex.__data.__lock) & FUTEX_TID_MASK;
}

#endif
