/* descriptor.c - file descriptors, in a table that belongs to the host program. */
#include "base/descriptor.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void
descriptor_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

int
descriptor_lift(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    int lifted = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int error = errno;

    close(fd);
    errno = error;
    return lifted;
}

void
descriptor_fill_standard(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            open("/", O_PATH); /* a chroot may have no /dev */
}

/* Not /proc/self, whose fd/ is empty once the main thread has exited. */
int
descriptor_reopen(int fd, int flags)
{
    char path[48];

    (void) snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    return descriptor_lift(open(path, flags | O_CLOEXEC));
}

/*
 * Below 2GB, which every file system allows, and odd, which few programs' positions are. The tags of one
 * process all differ, because a number that we have lost may come back to us for another file. They start at
 * a random place, because a program may hold two copies of the library.
 */
static uint32_t
next_position(void)
{
    static atomic_uint next;
    unsigned unset = 0;

    if (atomic_load(&next) == 0)
        atomic_compare_exchange_strong(&next, &unset,
                                       (unsigned) (clock_now() * 0x9e3779b97f4a7c15U >> 32) | 1);
    return 1U << 30 | (atomic_fetch_add(&next, 2) & ((1U << 30) - 1));
}

struct kept_descriptor
descriptor_keep(int fd)
{
    uint32_t position = next_position();
    struct stat status;

    if (lseek(fd, position, SEEK_SET) == position)
        return (struct kept_descriptor){.fd = fd, .position = position};
    if (fstat(fd, &status) == 0)
        return (struct kept_descriptor){.fd = fd, .device = status.st_dev, .inode = status.st_ino};
    descriptor_close(&fd);
    return NO_DESCRIPTOR;
}

static bool
has_its_tag(const struct kept_descriptor *kept)
{
    struct stat status;

    if (kept->position)
        return lseek(kept->fd, 0, SEEK_CUR) == kept->position;
    return fstat(kept->fd, &status) == 0 && status.st_dev == kept->device && status.st_ino == kept->inode;
}

int
descriptor_recall(struct kept_descriptor *kept)
{
    if (kept->fd >= 0 && !has_its_tag(kept))
        kept->fd = -1;
    return kept->fd;
}

void
descriptor_discard(struct kept_descriptor *kept)
{
    descriptor_recall(kept);
    descriptor_close(&kept->fd);
}
