/* keeper.c - keeps open files alive for the sake of their flocks. */
#include "storage/keeper.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    USUAL_MAP_COUNT = 65530,
    MAPPINGS_LEFT_TO_OTHERS = 2000 /* at the kernel's limit, malloc() would fail too */
};

struct kept_file {
    uint64_t generation; /* 0 if nothing is kept, and then the rest mean nothing */
    void *mapping;       /* or NULL */
    int fd;              /* or -1 */
};

struct keeper {
    uint32_t files;
    long mappings_left;
    bool has_proc;
    struct kept_file kept[];
};

struct keeper *
keeper_create(uint32_t files)
{
    struct keeper *keeper = calloc(1, sizeof *keeper + files * sizeof *keeper->kept);
    char text[32] = "";

    if (!keeper)
        return NULL;

    int fd = descriptor_lift(open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC));
    long map_count =
        fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : USUAL_MAP_COUNT;

    descriptor_close(&fd);
    keeper->files = files;
    keeper->mappings_left = map_count - MAPPINGS_LEFT_TO_OTHERS;
    keeper->has_proc = access("/proc/self/map_files", F_OK) == 0;
    return keeper;
}

void
keeper_destroy(struct keeper *keeper)
{
    for (uint32_t file = 0; keeper && file < keeper->files; file++)
        keeper_let_go(keeper, file);
    free(keeper);
}

void
keeper_let_go(struct keeper *keeper, uint32_t file)
{
    struct kept_file *kept = &keeper->kept[file];

    if (!kept->generation)
        return;
    if (kept->mapping) {
        munmap(kept->mapping, 1);
        keeper->mappings_left++;
    }
    descriptor_close(&kept->fd);
    kept->generation = 0;
}

/* The lower half of the descriptors may go to this. The pool needs the rest more. */
static int
spare_descriptor(int fd)
{
    struct rlimit limit = {0};
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    getrlimit(RLIMIT_NOFILE, &limit);
    if ((rlim_t) copy >= limit.rlim_cur / 2)
        descriptor_close(&copy);
    return copy;
}

bool
keeper_keep(struct keeper *keeper, uint32_t file, uint64_t generation, int fd, bool on_overlay)
{
    void *mapping = keeper->mappings_left > 0 ? mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    bool mapped = mapping != MAP_FAILED;
    int copy = !mapped || on_overlay || !keeper->has_proc ? spare_descriptor(fd) : -1;

    if (!mapped && copy < 0) {
        errno = EMFILE;
        return false;
    }
    keeper_let_go(keeper, file);
    keeper->kept[file] = (struct kept_file){generation, mapped ? mapping : NULL, copy};
    keeper->mappings_left -= mapped;
    return true;
}

uint64_t
keeper_generation(const struct keeper *keeper, uint32_t file)
{
    return keeper->kept[file].generation;
}

bool
keeper_file_is_deleted(const struct keeper *keeper, uint32_t file)
{
    static const char mark[] = " (deleted)";
    const struct kept_file *kept = &keeper->kept[file];
    uintptr_t start = (uintptr_t) kept->mapping;
    char link[64];
    char target[PATH_MAX];
    struct stat status;

    if (!kept->generation)
        return false;
    if (!start || !keeper->has_proc)
        return fstat(kept->fd, &status) == 0 && status.st_nlink == 0;
    (void) snprintf(link, sizeof link, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start,
                    start + (uintptr_t) getpagesize());

    ssize_t length = readlink(link, target, sizeof target);

    return length >= (ssize_t) strlen(mark) &&
           memcmp(target + length - strlen(mark), mark, strlen(mark)) == 0;
}
