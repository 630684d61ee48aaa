/* target.c - decides which pool scans FILE, and what FILE is called there. */
#include "cli/pool_path.h"
#include "cli/scan/scan.h"
#include "proc/inspect.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int
set_target(struct scan_target *target, const char *dir, const char *path, bool is_private)
{
    if (strlen(dir) >= sizeof target->dir || strlen(path) >= sizeof target->path)
        return fail(ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    (void) snprintf(target->dir, sizeof target->dir, "%s", dir);
    (void) snprintf(target->path, sizeof target->path, "%s", path);
    target->is_private = is_private;
    return 0;
}

static bool
exists_in(const char *dir, const char *path)
{
    char joined[2 * PATH_MAX];

    (void) snprintf(joined, sizeof joined, "%s/%s", dir, path);
    return path[0] != '/' && access(joined, F_OK) == 0;
}

static bool
pool_runs_in(const char *dir)
{
    struct inspector *inspector;

    if (inspect_open(dir, &inspector) < 0)
        return false;
    inspect_close(inspector);
    return true;
}

/* FILE is a name in the pool, or else a path from here that leads into it. */
static int
target_in_pool(const char *dir, const char *file, struct scan_target *target)
{
    char real_path[PATH_MAX];

    if (file[0] == '/') {
        int status = pool_path_find(dir, file, real_path);

        return status < 0 ? status : set_target(target, dir, real_path, false);
    }

    const char *within =
        !exists_in(dir, file) && realpath(file, real_path) ? pool_path_within(dir, real_path) : NULL;

    return set_target(target, dir, within ? within : file, false);
}

static int
find_pool(const struct arguments *arguments, struct scan_target *target)
{
    const char *file = arguments->operands[0];
    const char *dir = arguments->dir;
    char real_path[PATH_MAX];

    if (arguments->dir_given)
        return target_in_pool(dir, file, target);

    /* From here on `dir` is PINPOOL_DIR, which must not hide a file that the user can see. */
    if (!realpath(file, real_path)) {
        int status = fail_errno("cannot open %s", file);

        return dir && exists_in(dir, file) ? target_in_pool(dir, file, target) : status;
    }

    const char *within = dir ? pool_path_within(dir, real_path) : NULL;

    if (within && !arguments->settings[0] && pool_runs_in(dir))
        return set_target(target, dir, within, false);

    char *slash = strrchr(real_path, '/');

    *slash = '\0';
    return set_target(target, slash == real_path ? "/" : real_path, slash[1] ? slash + 1 : ".", true);
}

/* Taken for a relation of its own, a later segment would fail every checksum. */
static int
refuse_later_segment(const struct scan_target *target, const char *file)
{
    const char *dot = strrchr(target->path, '.');
    char first[PATH_MAX];

    if (!dot || dot == target->path || !dot[1] || dot[1 + strspn(dot + 1, "0123456789")] != '\0')
        return 0;
    (void) snprintf(first, sizeof first, "%.*s", (int) (dot - target->path), target->path);
    if (!isdigit((unsigned char) basename(first)[0]) && !exists_in(target->dir, first))
        return 0;

    /* The advice must work from where the user stands. A link's name may lack the segment's number. */
    const char *suffix = strrchr(file, '.');

    if (suffix && strcmp(suffix, dot) == 0)
        return fail(EINVAL, "%s is a later segment: scan %.*s, with --blocks for a part of it", file,
                    (int) (suffix - file), file);
    return fail(EINVAL, "%s is a later segment: scan %s/%s, with --blocks for a part of it", file,
                target->dir, first);
}

int
scan_target_find(const struct arguments *arguments, bool is_postgres, struct scan_target *target)
{
    int status = find_pool(arguments, target);

    return status == 0 && is_postgres ? refuse_later_segment(target, arguments->operands[0]) : status;
}
