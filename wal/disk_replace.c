/* disk_replace.c - replaces a small file whole. */
#include "wal/disk.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/group.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

int
disk_replace(int dir_fd, const char *name, const void *contents, size_t bytes)
{
    char unfinished[NAME_MAX];

    (void) snprintf(unfinished, sizeof unfinished, "%s.new", name);

    int fd = openat(dir_fd, unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int status =
        fd < 0 ? fail_errno("cannot make %s", unfinished) : disk_write(fd, contents, bytes, 0, unfinished);

    group_share(fd);
    if (status == 0 && (status = disk_sync(fd, unfinished)) == 0 &&
        renameat(dir_fd, unfinished, dir_fd, name) != 0)
        status = fail_errno("cannot replace %s", name);
    descriptor_close(&fd);
    if (status < 0)
        unlinkat(dir_fd, unfinished, 0);
    return status < 0 ? status : disk_sync_directory(dir_fd, ".");
}
