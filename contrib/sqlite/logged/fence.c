/* fence.c - see fence.h. */
#include "contrib/sqlite/logged/fence.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

SQLITE_EXTENSION_INIT3

#define FENCES "pinpool.fences"

/* Both links are relative, so that they hold in a copy of the pool's directory. */
struct names {
    const char *fence;
    char target[PATH_MAX];
    char directory[PATH_MAX]; /* of fences */
    char entry[PATH_MAX];     /* in that, by which the pool finds the fence */
    char entry_target[PATH_MAX];
};

static void
make_names(const struct attachment *attachment, struct names *names)
{
    int pool_length = (int) attachment->handles.pool_length;
    const char *path = attachment->path;
    char *end = names->target;

    names->fence = sqlite3_filename_journal(path);
    for (const char *at = path + pool_length + 1; (at = strchr(at, '/')); at++)
        end = stpcpy(end, "../"); /* SQLite's paths have at most 512 bytes */
    memcpy(end, FENCES, sizeof FENCES);
    (void) snprintf(names->directory, PATH_MAX, "%.*s/" FENCES, pool_length, path);
    (void) snprintf(names->entry, PATH_MAX, "%.*s/" FENCES "/%" PRIu64, pool_length, path, attachment->inode);
    (void) snprintf(names->entry_target, PATH_MAX, "..%s", names->fence + pool_length);
}

/* SQLite empties a journal that it has done with and keeps, or zeroes its header. */
static int
examine_journal(struct attachment *attachment, const char *name)
{
    char first = 0;
    int fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int status = fd < 0 || read(fd, &first, 1) < 0
                     ? attachment_fail(attachment, errno, "cannot read its journal")
                 : first ? FENCE_HOT_JOURNAL
                         : FENCE_DOWN;

    if (fd >= 0)
        close(fd);
    return status;
}

int
fence_examine(struct attachment *attachment)
{
    struct names names;
    char target[PATH_MAX] = "";

    make_names(attachment, &names);
    if (readlink(names.fence, target, sizeof target - 1) < 0)
        return errno == ENOENT ? FENCE_DOWN : examine_journal(attachment, names.fence);
    if (access(names.fence, F_OK) != 0) /* it was copied without the pool's own files */
        return FENCE_DOWN;
    if (strcmp(target, names.target) == 0)
        return FENCE_UP;
    (void) snprintf(attachment->message, sizeof attachment->message,
                    "%s: another pool's log may have its last commits. Start the pool that has %.900s",
                    attachment->path, target);
    return -EUCLEAN;
}

static bool
sync_name(const char *path)
{
    char directory[PATH_MAX];

    (void) snprintf(directory, sizeof directory, "%.*s/", (int) (strrchr(path, '/') - path), path);

    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;

    if (fd >= 0)
        close(fd);
    return synced;
}

static bool
put_link(const char *target, const char *path)
{
    return (unlink(path) == 0 || errno == ENOENT) && symlink(target, path) == 0 && access(path, F_OK) == 0;
}

/* The entry is not synced: without it the fence only stays until the next logged connection has closed. */
int
fence_raise(struct attachment *attachment)
{
    struct names names;

    make_names(attachment, &names);
    if ((mkdir(names.directory, ACCESSPERMS) == 0 || errno == EEXIST) && sync_name(names.directory) &&
        put_link(names.target, names.fence) && put_link(names.entry_target, names.entry) &&
        sync_name(names.fence))
        return 0;

    int code = errno;

    fence_lower(attachment);
    return attachment_fail(attachment, code, "cannot make the link that keeps plain connections out");
}

void
fence_lower(const struct attachment *attachment)
{
    struct names names;

    make_names(attachment, &names);
    unlink(names.fence);
    unlink(names.entry);
}
