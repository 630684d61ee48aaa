/* umask.c - the calling thread's umask. */
#include "storage/umask.h"

#include "base/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * umask() cannot read the mask without setting it, which the program's other threads would see. So that is
 * for where there is no /proc, and errs on the side of secrecy for those few instructions.
 */
static mode_t
read_by_setting(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);

    mode_t mask = umask(S_IRWXG | S_IRWXO);

    umask(mask);
    pthread_mutex_unlock(&lock);
    return mask;
}

mode_t
umask_of_caller(void)
{
    static const char label[] = "\nUmask:";
    char text[256] = "";
    int fd = descriptor_lift(open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC));
    const char *found = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;

    descriptor_close(&fd);
    return found ? (mode_t) strtoul(found + strlen(label), NULL, 8) : read_by_setting();
}
