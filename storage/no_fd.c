/* no_fd.c - the files that this process must never close. */
#include "storage/no_fd.h"

#include "base/error.h"
#include "shmem/atomic.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;   /* of struct file_identity, under the lock */
static AO_t has_any; /* lets most processes skip the lock */

static void
take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void
drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child inherits no POSIX locks. */
static void
start_afresh(void)
{
    tdestroy(tree, free);
    tree = NULL;
    word_store(&has_any, false);
    drop_lock();
}

static void
watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, start_afresh);
}

static void
enter(void)
{
    pthread_once(&once, watch_forks);
    take_lock();
}

static int
compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_identity));
}

int
no_fd_add(const struct file_identity *identity)
{
    struct file_identity *copy = malloc(sizeof *copy);

    if (!copy)
        return fail_os(ENOMEM, "cannot note PP_NO_FD");
    *copy = *identity;
    enter();

    struct file_identity **node = tsearch(copy, &tree, compare);

    if (!node || *node != copy)
        free(copy);
    word_store(&has_any, true);
    drop_lock();
    return node ? 0 : fail_os(ENOMEM, "cannot note PP_NO_FD");
}

bool
no_fd_contains(const struct file_identity *identity)
{
    if (!word_load(&has_any))
        return false;
    enter();

    bool found = tfind(identity, &tree, compare);

    drop_lock();
    return found;
}

void
no_fd_close(int fd, const struct file_identity *identity)
{
    enter();
    if (!tfind(identity, &tree, compare))
        close(fd);
    drop_lock();
}
