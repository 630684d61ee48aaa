/*
 * stand_in.c - what the tests cannot do without, and qemu-user 7.2 lacks. It is preloaded into every emulated
 * process, so the library and the command under test are built as they would be for a real machine.
 */
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_WIPED = 4096
};

/* The tests also run programs of this machine, which could not load this. qemu sets it anew for ours. */
static __attribute__((constructor)) void
stay_out_of_native_programs(void)
{
    unsetenv("LD_PRELOAD");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */

/* There is no robust futex list. The mutex works, but does not show its owner's death: see `skipped`. */
int
pthread_mutexattr_setrobust(pthread_mutexattr_t *attributes, int robustness)
{
    (void) attributes, (void) robustness;
    return 0;
}

/* qemu refuses PR_SET_CHILD_SUBREAPER, so emulate.c has set it for the test program already. */
int
prctl(int option, ...)
{
    unsigned long argument[4];
    va_list arguments;

    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        argument[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_CHILD_SUBREAPER)
        return 0;
    return (int) syscall(SYS_prctl, option, argument[0], argument[1], argument[2], argument[3]);
}

/* qemu accepts MADV_WIPEONFORK and ignores it. A process may have many handles, which threads attach. */
static pthread_mutex_t wiped_lock = PTHREAD_MUTEX_INITIALIZER;
static struct range {
    char *start;
    size_t bytes;
} wiped[MOST_WIPED];
static size_t wiped_count;

static void
lock_wiped(void)
{
    pthread_mutex_lock(&wiped_lock);
}

static void
unlock_wiped(void)
{
    pthread_mutex_unlock(&wiped_lock);
}

static void
wipe_in_child(void)
{
    for (size_t i = 0; i < wiped_count; i++)
        memset(wiped[i].start, 0, wiped[i].bytes);
    unlock_wiped();
}

static __attribute__((constructor)) void
watch_forks(void)
{
    pthread_atfork(lock_wiped, unlock_wiped, wipe_in_child);
}

int
madvise(void *start, size_t bytes, int advice)
{
    lock_wiped();
    if (advice == MADV_WIPEONFORK && wiped_count < MOST_WIPED)
        wiped[wiped_count++] = (struct range){start, bytes};
    unlock_wiped();
    return (int) syscall(SYS_madvise, start, bytes, advice);
}

int
munmap(void *start, size_t bytes)
{
    lock_wiped();
    for (size_t i = wiped_count; i-- > 0;)
        if (wiped[i].start == start)
            wiped[i] = wiped[--wiped_count];
    unlock_wiped();
    return (int) syscall(SYS_munmap, start, bytes);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
