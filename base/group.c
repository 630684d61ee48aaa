/* group.c - the group of users with whom a pool is shared. */
#include "base/group.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static gid_t adopted = NO_GROUP;

int
group_parse(const char *text, gid_t *group)
{
    const struct group *entry = *text ? getgrnam(text) : NULL;
    unsigned long long number = strtoull(text, NULL, 10);

    if (!entry && (text[strspn(text, "0123456789")] || number >= NO_GROUP))
        return fail(EINVAL, "there is no such group");
    *group = entry ? entry->gr_gid : *text ? (gid_t) number : NO_GROUP;
    return 0;
}

void
group_format(char *text, size_t bytes, gid_t group)
{
    const struct group *entry = group == NO_GROUP ? NULL : getgrgid(group);

    if (group == NO_GROUP)
        *text = '\0';
    else if (!entry || (size_t) snprintf(text, bytes, "%s", entry->gr_name) >= bytes)
        (void) snprintf(text, bytes, "%u", group);
}

bool
group_has_peer(gid_t group, int socket)
{
    struct ucred peer;

    if (group == NO_GROUP ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;

    socklen_t bytes = NGROUPS_MAX * sizeof(gid_t);
    gid_t *others = malloc(bytes);
    bool found = peer.gid == group;

    if (others && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, others, &bytes) == 0)
        for (size_t i = 0; i < bytes / sizeof *others; i++)
            found |= others[i] == group;
    free(others);
    return found;
}

int
group_adopt(gid_t group)
{
    char name[LOGIN_NAME_MAX];

    if (group == NO_GROUP || geteuid() == 0 || getegid() == group || group_member(group)) {
        adopted = group;
        return 0;
    }
    group_format(name, sizeof name, group);
    return fail(EPERM, "group = %s: the pool's own user must be in that group, to give it files", name);
}

/* The owner changes first, so that the earlier group gains nothing. */
void
group_share(int fd)
{
    struct stat status;

    if (adopted != NO_GROUP && fstat(fd, &status) == 0 && fchown(fd, (uid_t) -1, adopted) == 0)
        fchmod(fd, (status.st_mode & ALLPERMS) | S_IRGRP | (S_ISDIR(status.st_mode) ? S_IXGRP : 0));
}

void
group_share_directory(int dir_fd, const char *path)
{
    int fd = adopted == NO_GROUP ? -1 : openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0)
        group_share(fd);
    descriptor_close(&fd);
}
