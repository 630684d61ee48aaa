/* backing.c - gives the segment memory, and takes it away. */
#include "shmem/backing.h"

#include "base/error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

/* Offsets in the segment. */
struct range {
    uint64_t start, end;
};

/* ---- Gaps ---- */

/* A hot region's gap begins at a huge page, so that all of the region which is in use can have them. */
static struct range
gap_of(const struct backing *self, const struct growth *growth, uint32_t row, uint32_t buffers)
{
    uint64_t unit = growth->is_hot && self->huge_pages != HUGE_PAGES_OFF ? HUGE_PAGE_BYTES : MIN_PAGE_BYTES;
    uint64_t offset = growth->offset + row * growth->row_bytes;
    uint64_t needed = divide_up(buffers, growth->step_buffers) * growth->step_bytes;
    uint64_t end = (offset + growth->room_bytes) / MIN_PAGE_BYTES * MIN_PAGE_BYTES;

    return (struct range){min_u64(round_up(offset + needed, unit), end), end};
}

static const struct growth *
growths_end(const struct backing *self)
{
    return self->layout->growths + self->layout->growth_count;
}

static uint32_t
buffers_in(const struct growth *growth, struct backed backed)
{
    return growth->holds_pages ? backed.pages : backed.bookkeeping;
}

uint64_t
backing_bytes(const struct backing *self, struct backed backed)
{
    uint64_t bytes = self->layout->bytes;

    for (const struct growth *growth = self->layout->growths; growth < growths_end(self); growth++) {
        for (uint32_t row = 0; row < growth->rows; row++) {
            struct range gap = gap_of(self, growth, row, buffers_in(growth, backed));

            bytes -= gap.end - gap.start;
        }
    }
    return bytes;
}

/* ---- Allocating ---- */

/* These two return an errno. */

static int
allocate_small_pages(const struct backing *self, uint64_t start, uint64_t end)
{
    int error = 0;

    while (start < end && (error = posix_fallocate(self->fd, (off_t) start, (off_t) (end - start))) == EINTR)
        continue;
    return error;
}

/* MADV_COLLAPSE wants one small page in the huge one, and fills in the rest itself. */
static int
allocate_huge_page(const struct backing *self, uint64_t offset)
{
    char *page = self->layout->base + offset;
    int error = allocate_small_pages(self, offset, offset + 1);
    struct stat status;

    if (error)
        return error;
    (void) *(volatile char *) page;
    /* EAGAIN: the small page was still on a per-CPU list, which the failed try has drained. */
    for (int tries = 0; tries == 0 || (error == EAGAIN && tries < 4); tries++)
        error = madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE) == 0 ? 0 : errno;
    /* Where the kernel's huge pages are larger than ours, the range holds none, and that is a success. */
    if (!error && offset == 0 &&
        (fstat(self->fd, &status) != 0 || (uint64_t) status.st_blocks * S_BLKSIZE < HUGE_PAGE_BYTES))
        return ENOTSUP;
    return error;
}

static int
allocate(struct backing *self, struct range range)
{
    uint64_t first_huge = min_u64(round_up(range.start, HUGE_PAGE_BYTES), range.end);
    uint64_t at = first_huge;
    int error = 0;

    while (self->got_huge_pages && at + HUGE_PAGE_BYTES <= range.end) {
        if ((error = allocate_huge_page(self, at)) == 0)
            at += HUGE_PAGE_BYTES;
        else if (self->huge_pages == HUGE_PAGES_ON)
            return fail_os(
                error,
                "huge_pages=on, but the kernel gives no huge pages of 2MB (huge_pages=try does without)");
        else
            self->got_huge_pages = false;
    }
    if ((error = allocate_small_pages(self, range.start, first_huge)) != 0 ||
        (error = allocate_small_pages(self, at, range.end)) != 0)
        return fail_os(error, "cannot reserve shared memory");
    return 0;
}

int
backing_allocate(struct backing *self, uint32_t buffers)
{
    uint64_t start = 0;
    int status = 0;

    for (const struct growth *growth = self->layout->growths; growth < growths_end(self); growth++) {
        for (uint32_t row = 0; status == 0 && row < growth->rows; row++) {
            struct range gap = gap_of(self, growth, row, buffers);

            if (gap.start < gap.end) {
                status = allocate(self, (struct range){start, gap.start});
                start = gap.end;
            }
        }
    }
    return status < 0 ? status : allocate(self, (struct range){start, self->layout->bytes});
}

int
backing_extend(struct backing *self, struct backed from, uint32_t buffers)
{
    int status = 0;

    for (const struct growth *growth = self->layout->growths; growth < growths_end(self); growth++) {
        for (uint32_t row = 0; status == 0 && row < growth->rows; row++) {
            uint64_t start = gap_of(self, growth, row, buffers_in(growth, from)).start;
            uint64_t end = gap_of(self, growth, row, buffers).start;

            status = start < end ? allocate(self, (struct range){start, end}) : 0;
        }
    }
    return status;
}

/* ---- Freeing ---- */

/* A hole leaves every process's mapping at once, and with it their resident sizes and the cgroup. */
int
backing_release(const struct backing *self, uint32_t kept, uint32_t first, uint32_t end)
{
    const struct growth *pages = self->layout->growths;

    while (!pages->holds_pages)
        pages++;

    struct range gap = gap_of(self, pages, 0, kept);
    uint64_t from = max_u64(pages->offset + first * pages->step_bytes, gap.start);
    uint64_t to = min_u64(pages->offset + end * pages->step_bytes, gap.end);

    if (from < to && TEMP_FAILURE_RETRY(fallocate(self->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                                  (off_t) from, (off_t) (to - from))) != 0)
        return fail_errno("cannot give shared memory back");
    return 0;
}
