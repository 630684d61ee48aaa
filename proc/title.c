/* title.c - a worker's name in `ps` and `top`. */
#include "proc/title.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    ARG_START_FIELD = 48 /* of /proc/PID/stat; arg_end, env_start and env_end follow */
};

/* The kernel keeps 15 bytes of it. Each begins alike, so that `pgrep pinpool` finds the whole pool. */
static const char *
short_name(enum role role)
{
    static const char *const names[] = {
        [ROLE_IO_WORKER] = "pinpool-io",      [ROLE_BACKGROUND_WRITER] = "pinpool-writer",
        [ROLE_FILE_WORKER] = "pinpool-file",  [ROLE_CHECKPOINTER] = "pinpool-ckpt",
        [ROLE_WAL_WRITER] = "pinpool-wal",    [ROLE_FOLLOWER] = "pinpool-follow",
        [ROLE_PUBLISHER] = "pinpool-publish", [ROLE_WARMER] = "pinpool-warm",
    };

    return role < sizeof names / sizeof *names && names[role] ? names[role] : "pinpool-worker";
}

/* The bytes from argv[0] on that the kernel shows as the command line, and those that it would go on into. */
static bool
measure_arguments(size_t *shown, size_t *room)
{
    char text[2048] = "";
    uintptr_t bounds[4];
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    /* The second field is a name in brackets, which may hold anything. */
    char *at = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;

    close(fd);
    for (int field = 2; at && field < ARG_START_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return false;
    for (size_t i = 0; i < sizeof bounds / sizeof *bounds; i++)
        bounds[i] = strtoull(at, &at, 10);
    *shown = bounds[1] - bounds[0];
    *room = (bounds[2] == bounds[1] ? bounds[3] : bounds[1]) - bounds[0];
    return bounds[0] == (uintptr_t) program_invocation_name && *shown > 0;
}

/* Out of the title's way, for those who need the AWS_* variables. */
static void
move_environment(void)
{
    for (char **variable = environ; variable && *variable; variable++)
        *variable = strdup(*variable);
}

void
title_set(enum role role, const char *dir)
{
    char title[256];
    size_t shown;
    size_t room;

    prctl(PR_SET_NAME, short_name(role));
    if (!measure_arguments(&shown, &room))
        return;
    (void) snprintf(title, sizeof title, "pinpool: %s in %s", member_role_name(role), dir);
    if (role == ROLE_PUBLISHER || role == ROLE_FOLLOWER)
        move_environment();
    else
        clearenv();
    memset(program_invocation_name, 0, shown);
    (void) snprintf(program_invocation_name, room, "%s", title);
}
