/* path.h - names beneath the pool's directory, and which file a name leads to. */
#ifndef STORAGE_PATH_H
#define STORAGE_PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* A user's path leaves room for a segment's suffix. */
enum {
    PATH_BYTES = 1024,
    LONGEST_PATH = 1000
};

/* An inode number alone will not do: ext4 gives it to the next file at once. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t incarnation; /* from its birth time and generation, as far as the file system tells them */
};

struct file_facts {
    struct file_identity identity;
    uint64_t bytes;
    uint64_t changed_ns; /* ctime */
    uint32_t links;
};

static inline bool
identity_equal(const struct file_identity *a, const struct file_identity *b)
{
    return a->device == b->device && a->inode == b->inode && a->incarnation == b->incarnation;
}

uint64_t identity_hash(const struct file_identity *identity);
uint64_t path_ctime_ns(const struct stat *status);

/* What can be told from the text alone. */
int path_check(const char *path);
/* Returns a descriptor. -EXDEV if the path leaves the directory. */
int path_open(int dir_fd, const char *path, int flags);
/* Sets the message for that errno, and returns its negative. */
int path_fail_open(int error, const char *path);
/* Makes the file unless it exists, as a process with that umask would. For a process with one thread. */
int path_create(int dir_fd, const char *path, mode_t mask);
/*
 * Returns an O_PATH descriptor of a regular file. Such a descriptor does not wait on a FIFO, and closing it
 * does not drop the process's POSIX locks.
 */
int path_probe(int dir_fd, const char *path, struct file_facts *facts);
/* The same, for those who want only the facts. */
int path_facts(int dir_fd, const char *path, struct file_facts *facts);
/* The same, without opening the file at all. False, with no message, on any failure and for a link. */
bool path_glance(int dir_fd, const char *path, struct file_facts *facts);
/* The facts of an open file. `path` is for messages. */
int path_describe(int fd, const char *path, struct file_facts *facts);
/* Returns a descriptor of the directory that holds `path`, and points `leaf` at the last part of it. */
int path_open_parent(int dir_fd, const char *path, const char **leaf);

/* Of any kind of file. */
int path_identify(int fd, const char *path, struct file_identity *identity);
/* The one spelling of that name. With `follow`, of the file that it leads to, which must exist. */
int path_resolve(int dir_fd, const char *path, bool follow, char to[PATH_BYTES]);
/* The same of the file that path_create() would make, at the end of any symbolic links. */
int path_resolve_new(int dir_fd, const char *path, char to[PATH_BYTES]);
/* With `again`, a source that is gone means that an earlier try got this far. */
int path_rename(int dir_fd, const char *from, const char *to, bool again);

/* Is its last part a symbolic link? For a path that has been looked up: this does not confine it. */
bool path_is_link(int dir_fd, const char *path);
/* On overlayfs an open file stands for another beneath it, which has the pages and their errors. */
bool path_is_on_overlay(int fd);
/* A hash of the directory that holds `path`, however that is spelled. Points `leaf` at the last part. */
int path_hash_parent(int dir_fd, const char *path, const char **leaf, uint64_t *hash);
/* Do the two lead to the same directory entry? */
bool path_is_same_name(int dir_fd, const char *path, const char *other);
/* Are the two written as being in the same directory? */
bool path_is_beside(const char *path, const char *other);

/* NAME for segment 0, and NAME.N after it. Returns `to`. */
const char *path_of_segment(char to[PATH_BYTES], const char *path, uint64_t segment);
/* The length of NAME if `name` could be that of a later segment, NAME.N; or else 0. */
size_t path_stem_length(const char *name);
/* N if `name` is `path` with the suffix of segment N > 0, or else 0. */
uint64_t path_segment_number(const char *name, const char *path);

#endif
