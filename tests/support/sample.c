/* sample.c - the files in tests/data, and damage to copies of them. */
#include "tests/support/sample.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

static int
open_sample(const char *name)
{
    char path[PATH_MAX];

    (void) snprintf(path, sizeof path, "%s/%s", source_path("tests/data"), name);

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    ck_assert_msg(fd >= 0, "cannot open %s", path);
    return fd;
}

void
sample_copy(const char *name, const char *to)
{
    int from_fd = open_sample(name);
    int to_fd = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    off_t offset = 0;

    ck_assert_int_eq(sendfile(to_fd, from_fd, &offset, 1 << 30), lseek(from_fd, 0, SEEK_END));
    close(from_fd);
    close(to_fd);
}

void
sample_read_page(const char *name, pp_block block, void *page)
{
    int fd = open_sample(name);

    ck_assert_int_eq(pread(fd, page, SAMPLE_PAGE_BYTES, (off_t) (block * SAMPLE_PAGE_BYTES)),
                     SAMPLE_PAGE_BYTES);
    close(fd);
}

void
sample_flip_bits(const char *path, pp_block block, size_t byte, unsigned bits)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    off_t offset = (off_t) (block * SAMPLE_PAGE_BYTES + byte);
    unsigned char value;

    ck_assert_int_eq(pread(fd, &value, 1, offset), 1);
    value ^= bits;
    ck_assert_int_eq(pwrite(fd, &value, 1, offset), 1);
    close(fd);
}

void
sample_zero_checksum(const char *path, pp_block block)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    ck_assert_int_eq(pwrite(fd, "\0", 2, (off_t) (block * SAMPLE_PAGE_BYTES + 8)), 2);
    close(fd);
}
