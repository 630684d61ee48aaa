/*
 * beneath.c - opens a path that must not leave a directory.
 *
 * The kernel does that with openat2(), but container runtimes and systemd's sandboxes refuse that call. There
 * we walk the path ourselves, one name at a time, and never let the kernel follow a link or a "..".
 */
#include "storage/beneath.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40, /* as in the kernel */
    MODE = 0666
};

struct walk {
    int root;
    int at;              /* the directory that `done` leads to, or -1 for the root */
    char done[PATH_MAX]; /* names of real directories, each after a slash */
    char rest[PATH_MAX];
    char leaf[NAME_MAX + 1]; /* the last name, once it has been reached */
    unsigned links;
};

static int
refuse(int error)
{
    errno = error;
    return -1;
}

/* Goes on with `front`, then `joint`, then `back`, which may lie in the present rest. */
static int
replace_rest(struct walk *walk, const char *front, const char *joint, const char *back)
{
    char rest[PATH_MAX];

    if (snprintf(rest, sizeof rest, "%s%s%s", front, joint, back) >= (int) sizeof rest)
        return refuse(ENAMETOOLONG);
    memcpy(walk->rest, rest, sizeof rest);
    return 0;
}

/* Starts again from the root. The kernel's ".." could lead anywhere, if the directory has been moved. */
static int
go_up(struct walk *walk, const char *after)
{
    char *slash = strrchr(walk->done, '/');

    if (!slash)
        return refuse(EXDEV);
    *slash = '\0';
    descriptor_close(&walk->at);

    int status = replace_rest(walk, walk->done, "/.", after);

    walk->done[0] = '\0';
    return status;
}

static int
go_down(struct walk *walk, int from, const char *name, const char *after)
{
    size_t length = strlen(walk->done);

    if (snprintf(walk->done + length, sizeof walk->done - length, "/%s", name) >=
        (int) (sizeof walk->done - length))
        return refuse(ENAMETOOLONG);

    int next = descriptor_lift(openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));

    if (next < 0)
        return -1;
    descriptor_close(&walk->at);
    walk->at = next;
    return replace_rest(walk, "", "", after);
}

/* Deals with the next name. Sets *fd if that was the last. */
static int
step(struct walk *walk, int flags, int *fd)
{
    const char *start = walk->rest + strspn(walk->rest, "/");
    const char *after = strchrnul(start, '/');
    int from = walk->at >= 0 ? walk->at : walk->root;
    char name[NAME_MAX + 1] = ".";
    char target[PATH_MAX] = "";

    if (after - start > NAME_MAX)
        return refuse(ENAMETOOLONG);
    if (after > start)
        (void) snprintf(name, sizeof name, "%.*s", (int) (after - start), start);
    if (strcmp(name, "..") == 0)
        return go_up(walk, after);
    if (readlinkat(from, name, target, sizeof target - 1) > 0) {
        if (target[0] == '/' || ++walk->links > MOST_LINKS)
            return refuse(target[0] == '/' ? EXDEV : ELOOP);
        return replace_rest(walk, target, "", after);
    }
    if (*after)
        return strcmp(name, ".") == 0 ? replace_rest(walk, "", "", after) : go_down(walk, from, name, after);
    memcpy(walk->leaf, name, sizeof name);
    *fd = openat(from, name, flags | O_NOFOLLOW, MODE);
    return *fd < 0 ? -1 : 0;
}

static int
open_by_walking(struct walk *walk, int dir_fd, const char *path, int flags)
{
    *walk = (struct walk){.root = dir_fd, .at = -1};

    int fd = -1;
    int status = path[0] == '/' ? refuse(EXDEV) : replace_rest(walk, path, "", "");

    while (status == 0 && fd < 0)
        status = step(walk, flags, &fd);

    int error = errno;

    descriptor_close(&walk->at);
    errno = error;
    return fd;
}

static int
spell(const struct walk *walk, const char *leaf, char *to, size_t size)
{
    int length =
        snprintf(to, size, "%s%s%s", walk->done + (walk->done[0] == '/'), walk->done[0] ? "/" : "", leaf);

    return (size_t) length < size ? 0 : refuse(ENAMETOOLONG);
}

int
beneath_resolve(int dir_fd, const char *path, const char *leaf, char *to, size_t size)
{
    struct walk walk;
    int fd = open_by_walking(&walk, dir_fd, path, O_PATH | O_CLOEXEC);

    if (fd < 0)
        return -1;
    close(fd);
    return spell(&walk, leaf ? leaf : walk.leaf, to, size);
}

int
beneath_resolve_new(int dir_fd, const char *path, char *to, size_t size)
{
    struct walk walk;
    int fd = open_by_walking(&walk, dir_fd, path, O_PATH | O_CLOEXEC);

    if (fd < 0 && (errno != ENOENT || !walk.leaf[0]))
        return -1;
    descriptor_close(&fd);
    return spell(&walk, walk.leaf, to, size);
}

int
beneath_open(int dir_fd, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned) flags,
        .mode = flags & O_CREAT ? MODE : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
    };
    struct walk walk;
    int fd;

    /* EAGAIN: a rename somewhere kept the kernel from vouching for a "..", or a lease is being broken. */
    do {
        fd = (int) syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
        /* A filter may answer with either. If the EPERM was the file's own, the walk meets it again. */
        if (fd < 0 && (errno == ENOSYS || errno == EPERM))
            fd = open_by_walking(&walk, dir_fd, path, flags);
    } while (fd < 0 && (errno == EAGAIN || errno == EINTR));
    return descriptor_lift(fd);
}
