/* read_faults.c - stands between the pool and its reads. */
#include "tests/support/wrappers/read_faults.h"

#include "tests/support/harness.h"

#include <sys/uio.h>

ssize_t real_read(int fd, const struct iovec *parts, int count, off_t offset,
                  int flags) __asm__("__real_preadv2");
ssize_t faulty_read(int fd, const struct iovec *parts, int count, off_t offset,
                    int flags) __asm__("__wrap_preadv2");

ssize_t faulty_plain_read(int fd, void *to, size_t bytes, off_t offset) __asm__("__wrap_pread");

static struct read_faults *_Atomic installed;

struct read_faults *
read_faults_install(void)
{
    installed = shared_alloc(sizeof(struct read_faults));
    return installed;
}

static ssize_t
read_at_most(int fd, const struct iovec *parts, int count, off_t offset, size_t most)
{
    struct iovec cut[UIO_MAXIOV];
    int kept = 0;

    for (; kept < count && most > 0; most -= cut[kept++].iov_len)
        cut[kept] =
            (struct iovec){parts[kept].iov_base, parts[kept].iov_len < most ? parts[kept].iov_len : most};
    return real_read(fd, cut, kept, offset, 0);
}

ssize_t
faulty_read(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    struct read_faults *faults = installed;

    if (!faults)
        return real_read(fd, parts, count, offset, flags);
    if (flags & RWF_NOWAIT) {
        errno = EAGAIN;
        return -1;
    }
    faults->calls++;
    while (faults->hold)
        test_pause();

    size_t most = faults->most_bytes ? faults->most_bytes : SIZE_MAX;
    long before_bad = faults->failures > 0 ? faults->bad_offset - offset : -1;

    if (before_bad == 0) {
        faults->failures--;
        errno = EIO;
        return -1;
    }
    if (before_bad > 0 && (size_t) before_bad < most)
        most = (size_t) before_bad;
    return read_at_most(fd, parts, count, offset, most);
}

ssize_t
faulty_plain_read(int fd, void *to, size_t bytes, off_t offset)
{
    return faulty_read(fd, &(struct iovec){to, bytes}, 1, offset, 0);
}
