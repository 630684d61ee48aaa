/* group.h - the group of users with whom a pool is shared. */
#ifndef BASE_GROUP_H
#define BASE_GROUP_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define NO_GROUP ((gid_t) -1)

/* From a name or, failing that, a number. "" is NO_GROUP. */
int group_parse(const char *text, gid_t *group);
/* The reverse. It gives the number if there is no name that fits. */
void group_format(char *text, size_t bytes, gid_t group);

/* Was the other end in the group when it connected, as its own or a supplementary one? */
bool group_has_peer(gid_t group, int socket);

/* Like the umask, this belongs to the process and to those that it forks. -EPERM unless it is a member. */
int group_adopt(gid_t group);
/*
 * Gives a file or directory that we have made to the adopted group, if there is one, and lets that read it.
 * A file system that has no owners refuses, which does no harm.
 */
void group_share(int fd);
void group_share_directory(int dir_fd, const char *path);

#endif
