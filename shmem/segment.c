/* segment.c - makes and maps the shared memory. */
#include "shmem/segment.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "shmem/layout.h"
#include "shmem/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* What to lower, so that the segment fits in `room`. */
static const char *
advice(struct segment_size size, uint64_t room)
{
    return size.least_bytes <= room
               ? "shared_buffers"
               : "max_backends, edit_log_size, io_max_concurrency or max_files, as well as shared_buffers";
}

/* Backing more than there is would not fail: it would wake the OOM killer. */
static int
check_memory(struct segment_size size)
{
    struct memory_room room = memory_room("/proc");

    if (size.bytes <= room.bytes)
        return 0;
    return fail(ENOMEM,
                "the pool needs %" PRIu64 "MB of memory, but only %" PRIu64 "MB is available%s; lower %s",
                size.bytes >> 20, room.bytes >> 20, room.by_cgroup ? " under its cgroup's limit" : "",
                advice(size, room.bytes));
}

int
segment_open_nameless(int *second)
{
    char name[64];

    (void) snprintf(name, sizeof name, "/pinpool-%d-%" PRIu64, getpid(), clock_now());

    int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);

    if (fd < 0)
        return -1;
    if (second && (*second = shm_open(name, O_RDONLY, 0)) < 0)
        descriptor_close(&fd);
    shm_unlink(name);
    return fd;
}

static int
open_posix(struct segment_size size)
{
    struct statvfs space;
    int fd = segment_open_nameless(NULL);

    if (fd < 0)
        return fail_errno("cannot make POSIX shared memory in /dev/shm");
    if (fstatvfs(fd, &space) != 0 || space.f_blocks == 0 || space.f_bavail * space.f_frsize >= size.bytes)
        return fd;
    close(fd);

    uint64_t room = (uint64_t) space.f_bavail * space.f_frsize;

    return fail(ENOSPC,
                "the pool needs %" PRIu64 "MB, but /dev/shm has only %" PRIu64 "MB free; "
                "set shared_memory_type=memfd%s",
                size.bytes >> 20, room >> 20, size.least_bytes <= room ? ", or lower shared_buffers" : "");
}

static int
open_memfd(void)
{
    int fd = memfd_create("pinpool", MFD_CLOEXEC);

    return fd < 0 ? fail_errno("cannot make a memfd") : fd;
}

static int
back(struct segment *segment, int fd, struct layout layout, const struct settings *settings)
{
    struct backing backing = {&layout, fd, settings->huge_pages, settings->huge_pages != HUGE_PAGES_OFF};

    if (ftruncate(fd, (off_t) layout.bytes) != 0)
        return fail_errno("cannot size %" PRIu64 "MB of shared memory", layout.bytes >> 20);

    int status = segment_map(segment, fd, true);

    if (status < 0)
        return status;
    layout.base = segment->base;
    status = backing_allocate(&backing, settings->shared_buffers);
    segment->huge_pages = backing.got_huge_pages;
    if (status < 0)
        segment_unmap(segment);
    else
        segment_disown(segment);
    return status;
}

static int
create_as(enum memory_type type, struct segment *segment, struct layout layout, struct segment_size size,
          struct settings *settings)
{
    int fd = type == MEMORY_POSIX ? open_posix(size) : open_memfd();

    if (fd < 0)
        return fd;

    int status = back(segment, fd, layout, settings);

    if (status < 0) {
        close(fd);
        return status;
    }
    /*
     * A backend may receive this as descriptor 2, for an instant. Should another of its threads print just
     * then, the write must fail, and not land on the pool's header.
     */
    lseek(fd, INT64_MAX, SEEK_SET);
    settings->shared_memory_type = type;
    return fd;
}

/* A memfd comes first. It lies in no file system that can fill up, so it can always grow and shrink. */
int
segment_create(struct segment *segment, struct layout layout, struct segment_size size,
               struct settings *settings)
{
    int status = check_memory(size);

    if (status < 0)
        return status;
    if (settings->shared_memory_type != MEMORY_AUTO)
        return create_as(settings->shared_memory_type, segment, layout, size, settings);

    int fd = create_as(MEMORY_MEMFD, segment, layout, size, settings);

    return fd != -ENOSYS && fd != -EPERM && fd != -EACCES
               ? fd
               : create_as(MEMORY_POSIX, segment, layout, size, settings);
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
        return fail_errno("cannot map %" PRIu64 "MB of shared memory, with its room for max_shared_buffers",
                          bytes >> 20);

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
    madvise(room + lead, bytes, MADV_DONTDUMP);
    *segment = (struct segment){.base = room + lead, .bytes = bytes};
    return 0;
}

void
segment_disown(const struct segment *segment)
{
    madvise(segment->base, segment->bytes, MADV_DONTNEED);
}

int
segment_map_annex(struct segment *segment, int fd, uint64_t bytes)
{
    char *annex = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t) segment->annex_offset);

    if (annex == MAP_FAILED)
        return fail_errno("cannot map %" PRIu64 "MB of shared memory", bytes >> 20);
    madvise(annex, bytes, MADV_DONTDUMP);
    segment->annex = annex;
    segment->annex_bytes = bytes;
    return 0;
}

int
segment_back_annex(const struct segment *segment, int fd, uint64_t offset, uint64_t bytes)
{
    int error;

    while ((error = posix_fallocate(fd, (off_t) (segment->annex_offset + offset), (off_t) bytes)) == EINTR)
        continue;
    return error ? fail_os(error, "cannot get %" PRIu64 "kB more of shared memory", bytes >> 10) : 0;
}

void
segment_unmap(struct segment *segment)
{
    if (segment->annex)
        munmap(segment->annex, segment->annex_bytes);
    segment->annex = NULL;
    if (segment->base)
        munmap(segment->base, segment->bytes);
    segment->base = NULL;
}
