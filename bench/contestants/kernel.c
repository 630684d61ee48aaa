/* kernel.c - the OS cache alone, through pread or mmap. Neither locks a page. */
#include "bench/trial/work.h"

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

static void
take_part(struct trial *trial, unsigned index)
{
    char path[PATH_MAX];
    int fd = file_open(FORMAT(path, "%s/%s", trial->data_dir, trial->file), O_RDONLY);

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
    trial_fork(trial_from_arguments(argc, argv), take_part);
    return 0;
}
