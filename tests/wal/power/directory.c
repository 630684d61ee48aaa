/* directory.c - empties a directory, or recovers it. */
#include "tests/wal/power/directory.h"

#include "wal/disk.h"
#include "wal/recovery.h"

#include <fcntl.h>
#include <unistd.h>

static int
remove_tree(void *arg, int dir_fd, const char *name)
{
    if (unlinkat(dir_fd, name, 0) == 0)
        return 0;
    return disk_list(dir_fd, name, remove_tree, arg) < 0 ? -1 : unlinkat(dir_fd, name, AT_REMOVEDIR);
}

void
directory_empty(int dir_fd)
{
    insist_on(disk_list(dir_fd, ".", remove_tree, NULL) == 0);
}

const char *
directory_recover(int dir_fd)
{
    static const struct member silent = {.log_fd = -1, .log_dir_fd = -1};
    struct recovery_options options = {.dir_fd = dir_fd, .dir = "the image", .logger = &silent};
    struct wal_checkpoint next;

    return recovery_run(&options, &next) < 0 ? pp_errmsg() : NULL;
}
