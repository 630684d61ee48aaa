/* kernel.c - the OS cache alone, through system calls or mmap. Neither locks a page. */
#include "bench/contestants/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void
step_pread(void *self, uint32_t block)
{
    static alignas(4096) uint32_t page[PAGE_BYTES / sizeof(uint32_t)];

    if (pread(*(int *) self, page, PAGE_BYTES, (off_t) block * PAGE_BYTES) != PAGE_BYTES)
        trial_fail("cannot read block %" PRIu32, block);
    page_read(page, block);
}

static void
step_mmap(void *self, uint32_t block)
{
    page_read((const char *) self + (size_t) block * PAGE_BYTES, block);
}

/* Relative to the data directory, as pp_open's is, so that neither walks a longer one. */
static const char *path;

static void
open_file(void *self)
{
    *(int *) self = file_open(path, O_RDWR);
}

static void
close_file(void *self)
{
    close(*(int *) self);
}

static void
write_bytes(void *self, const void *bytes, size_t length, uint64_t offset)
{
    if (pwrite(*(int *) self, bytes, length, (off_t) offset) != (ssize_t) length)
        trial_fail("cannot write %s: is the disk full?", path);
}

static void
sync_file(void *self)
{
    if (fdatasync(*(int *) self) != 0)
        trial_fail("cannot sync %s: %s", path, strerror(errno));
}

static void
make_calls(struct trial *trial, unsigned index)
{
    int fd;

    calls_work(trial, index,
               &(struct file_calls){open_file, close_file, step_pread, write_bytes, NULL, sync_file}, &fd);
}

static void
read_pages(struct trial *trial, unsigned index)
{
    int fd = file_open(path, O_RDONLY);

    if (strcmp(trial->variant, "pread") == 0) {
        work_repeat(trial, index, step_pread, &fd);
        return;
    }

    void *pages =
        mmap(NULL, (size_t) trial->job.pages * PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);

    if (pages == MAP_FAILED)
        trial_fail("cannot map %s: %s", path, strerror(errno));
    work_repeat(trial, index, step_mmap, pages);
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (chdir(trial->data_dir) != 0)
        trial_fail("cannot enter %s: %s", trial->data_dir, strerror(errno));
    path = trial->file;
    trial_fork(trial, work_is_calls(trial->job.work) ? make_calls : read_pages);
    return 0;
}
