/* pool_path.c - what a file that the user names is called in a pool. */
#include "cli/pool_path.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Compares inodes, since links and bind mounts give a directory many names. */
const char *
pool_path_within(const char *dir, const char *real_path)
{
    struct stat wanted;

    if (stat(dir, &wanted) != 0)
        return NULL;
    for (const char *end = real_path; end; end = *end ? strchrnul(end + 1, '/') : NULL) {
        char prefix[PATH_MAX + 1];
        struct stat status;

        (void) snprintf(prefix, sizeof prefix, "%.*s/", (int) (end - real_path), real_path);
        if (stat(prefix, &status) == 0 && status.st_dev == wanted.st_dev && status.st_ino == wanted.st_ino)
            return *end && end[1] ? end + 1 : ".";
    }
    return NULL;
}

int
pool_path_find(const char *dir, const char *file, char path[PATH_MAX])
{
    char real_path[PATH_MAX];
    const char *within = file;

    if (file[0] == '/' && !realpath(file, real_path))
        return fail_errno("cannot open %s", file);
    if (file[0] == '/' && !(within = pool_path_within(dir, real_path)))
        return fail(EXDEV, "%s %s outside the pool's directory, %s", file,
                    strcmp(file, real_path) == 0 ? "is" : "leads", dir);
    if (snprintf(path, PATH_MAX, "%s", within) >= PATH_MAX)
        return fail(ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);
    return 0;
}
