/* fences.c - see fences.h. */
#include "wal/fences.h"

#include "wal/disk.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

bool
fence_is_at(int dir_fd, int at_fd, const char *path)
{
    struct stat link;
    struct stat target;
    struct stat fences;

    return fstatat(at_fd, path, &link, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(link.st_mode) &&
           fstatat(at_fd, path, &target, 0) == 0 &&
           fstatat(dir_fd, FENCES_DIRECTORY, &fences, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(fences.st_mode) &&
           target.st_dev == fences.st_dev && target.st_ino == fences.st_ino;
}

/* An entry can outlast its fence, whose name may be a real journal's by now. */
static int
remove_fence(void *dir_fd, int fences_fd, const char *entry)
{
    char path[PATH_MAX] = "";

    if (readlinkat(fences_fd, entry, path, sizeof path - 1) < 0)
        return 0;
    if (fence_is_at(*(int *) dir_fd, fences_fd, path))
        unlinkat(fences_fd, path, 0);
    unlinkat(fences_fd, entry, 0);
    return 0;
}

void
fences_remove_all(int dir_fd)
{
    if (faccessat(dir_fd, FENCES_DIRECTORY, F_OK, 0) == 0)
        (void) disk_list(dir_fd, FENCES_DIRECTORY, remove_fence, &dir_fd);
}
