/* segment.c - makes and maps the shared memory. */
#include "shmem/segment.h"

#include "base/clock.h"
#include "base/error.h"
#include "shmem/layout.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

/* The number after `label` in a small kernel file, times `unit`. UINT64_MAX if there is none. */
static uint64_t
kernel_figure(const char *path, const char *label, uint64_t unit)
{
    char text[512] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return UINT64_MAX;

    const char *found = read(fd, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;
    uint64_t value = found ? strtoull(found + strlen(label), NULL, 10) : 0;

    close(fd);
    return value ? value * unit : UINT64_MAX;
}

/* Backing more than there is would not fail: it would wake the OOM killer. */
static int
check_memory(uint64_t bytes)
{
    uint64_t available = min_u64(kernel_figure("/proc/meminfo", "MemAvailable:", 1024),
                                 kernel_figure("/sys/fs/cgroup/memory.max", "", 1));

    if (bytes <= available)
        return 0;
    return fail(ENOMEM,
                "the pool needs %" PRIu64 "MB of memory, but only %" PRIu64 "MB is available; "
                "lower shared_buffers",
                bytes >> 20, available >> 20);
}

static int
open_posix(uint64_t bytes)
{
    char name[64];
    struct statvfs space;

    (void) snprintf(name, sizeof name, "/pinpool-%d-%" PRIu64, getpid(), clock_now());

    int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);

    if (fd < 0)
        return fail_errno("cannot make POSIX shared memory in /dev/shm");
    shm_unlink(name);
    if (fstatvfs(fd, &space) != 0 || space.f_blocks == 0 || space.f_bavail * space.f_frsize >= bytes)
        return fd;
    close(fd);
    return fail(ENOSPC,
                "the pool needs %" PRIu64 "MB, but /dev/shm has only %" PRIu64 "MB free; "
                "lower shared_buffers, or set shared_memory_type=memfd",
                divide_up(bytes, 1 << 20), (uint64_t) (space.f_bavail * space.f_frsize) >> 20);
}

static int
open_memfd(void)
{
    int fd = memfd_create("pinpool", MFD_CLOEXEC);

    return fd < 0 ? fail_errno("cannot make a memfd") : fd;
}

/* MADV_COLLAPSE wants one small page in each huge one, and fills in the rest itself. Returns an errno. */
static int
back_with_huge_pages(const struct segment *segment, int fd)
{
    int error = 0;

    for (uint64_t offset = 0; offset < segment->bytes && !error; offset += HUGE_PAGE_BYTES) {
        error = posix_fallocate(fd, (off_t) offset, 1);
        if (error)
            break;
        segment->base[offset] = 0;
        /* EAGAIN: the small page was still on a per-CPU list, which the failed try has drained. */
        for (int tries = 0; tries == 0 || (error == EAGAIN && tries < 4); tries++)
            error = madvise(segment->base + offset, HUGE_PAGE_BYTES, MADV_COLLAPSE) == 0 ? 0 : errno;
    }
    return error;
}

static int
back(struct segment *segment, int fd, uint64_t bytes, enum huge_pages huge_pages)
{
    if (ftruncate(fd, (off_t) bytes) != 0)
        return fail_errno("cannot size %" PRIu64 "MB of shared memory", bytes >> 20);

    int status = segment_map(segment, fd, true);

    if (status < 0)
        return status;

    int error = huge_pages == HUGE_PAGES_OFF ? ENOTSUP : back_with_huge_pages(segment, fd);

    segment->huge_pages = error == 0;
    if (error && huge_pages == HUGE_PAGES_ON)
        status = fail_os(error, "huge_pages=on, but the kernel gives no huge pages");
    while (status == 0 && error && (error = posix_fallocate(fd, 0, (off_t) bytes)) != 0)
        if (error != EINTR)
            status = fail_os(error, "cannot reserve %" PRIu64 "MB of shared memory", bytes >> 20);
    if (status < 0)
        segment_unmap(segment);
    return status;
}

static int
create_as(enum memory_type type, struct segment *segment, uint64_t bytes, struct settings *settings)
{
    int fd = type == MEMORY_POSIX ? open_posix(bytes) : open_memfd();

    if (fd < 0)
        return fd;

    int status = back(segment, fd, bytes, settings->huge_pages);

    if (status < 0) {
        close(fd);
        return status;
    }
    settings->shared_memory_type = type;
    return fd;
}

int
segment_create(struct segment *segment, uint64_t bytes, struct settings *settings)
{
    bytes = round_up(bytes, HUGE_PAGE_BYTES);

    int status = check_memory(bytes);

    if (status < 0)
        return status;
    if (settings->shared_memory_type != MEMORY_AUTO)
        return create_as(settings->shared_memory_type, segment, bytes, settings);

    int fd = create_as(MEMORY_POSIX, segment, bytes, settings);

    return fd >= 0 ? fd : create_as(MEMORY_MEMFD, segment, bytes, settings);
}

/* Maps at a multiple of the huge page size, or the kernel could not map huge pages as such. */
int
segment_map(struct segment *segment, int fd, bool writable)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno("cannot map the pool");

    uint64_t bytes = (uint64_t) status.st_size;
    char *room = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (room == MAP_FAILED)
        return fail_errno("cannot map %" PRIu64 "MB of shared memory", bytes >> 20);

    size_t lead = round_up((uintptr_t) room, HUGE_PAGE_BYTES) - (uintptr_t) room;
    int access = writable ? PROT_READ | PROT_WRITE : PROT_READ;

    if (mmap(room + lead, bytes, access, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        int error = fail_errno("cannot map %" PRIu64 "MB of shared memory", bytes >> 20);

        munmap(room, bytes + HUGE_PAGE_BYTES);
        return error;
    }
    if (lead > 0)
        munmap(room, lead);
    munmap(room + lead + bytes, HUGE_PAGE_BYTES - lead);
    *segment = (struct segment){.base = room + lead, .bytes = bytes};
    return 0;
}

void
segment_unmap(struct segment *segment)
{
    if (segment->base)
        munmap(segment->base, segment->bytes);
    segment->base = NULL;
}
