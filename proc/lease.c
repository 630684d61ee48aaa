/* lease.c - a lock that ends with a backend's address space. */
#include "proc/lease.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "shmem/segment.h"

#include <fcntl.h>
#include <sys/mman.h>

static struct flock
range_of(const struct lease *self, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t) self->byte, .l_len = 1};
}

int
lease_grant(struct lease *self, int segment_fd, uint64_t byte)
{
    int fd = descriptor_reopen(segment_fd, O_RDONLY);

    *self = (struct lease){.byte = byte, .own_fd = -1};
    /* Only /proc can open a file that has no name. Without it, each lease costs a file and a descriptor. */
    if (fd < 0 && errno == ENOENT && (self->own_fd = segment_open_nameless(&fd)) < 0)
        return fail_errno("the launcher needs either its own /proc or /dev/shm, and has neither");

    struct flock range = range_of(self, F_RDLCK);

    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &range) == 0)
        return fd;

    int status = fail_errno("the launcher cannot take another backend");

    descriptor_close(&fd);
    lease_forget(self);
    return status;
}

bool
lease_has_ended(const struct lease *self, int segment_fd)
{
    struct flock range = range_of(self, F_WRLCK);

    return fcntl(self->own_fd >= 0 ? self->own_fd : segment_fd, F_OFD_GETLK, &range) == 0 &&
           range.l_type == F_UNLCK;
}

void
lease_forget(struct lease *self)
{
    descriptor_close(&self->own_fd);
}

int
lease_take(int fd, void **mapping)
{
    void *mapped = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);

    if (mapped == MAP_FAILED)
        return fail_errno("cannot join the pool");
    *mapping = mapped;
    return madvise(mapped, 1, MADV_DONTFORK) == 0 ? 0 : fail_errno("cannot join the pool");
}
