/* cluster_files.c - lists a cluster's relation files, and checks their names and sizes. */
#include "cli/scan/cluster.h"
#include "storage/page_check.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A directory that is being listed. */
struct visit {
    const struct visit *parent;
    const char *path;
    enum level {
        LEVEL_RELATIONS,   /* all its files hold pages, and so do those of its subdirectories */
        LEVEL_TABLESPACES, /* pg_tblspc */
        LEVEL_VERSIONS     /* one tablespace, which clusters of other versions may share */
    } level;
    struct stat status;
    bool has_own_version;
};

/* The entry has no bytes yet, and moves when the next is added. Its path lasts as long as the cluster. */
static struct cluster_file *
add_entry(struct cluster *cluster, const char *parent, const char *name)
{
    if (cluster->file_count == cluster->file_room) {
        size_t room = 2 * cluster->file_room + 1024;
        struct cluster_file *files = reallocarray(cluster->files, room, sizeof *files);

        if (!files)
            return NULL;
        cluster->files = files;
        cluster->file_room = room;
    }

    char *path = malloc((parent ? strlen(parent) : 0) + strlen(name) + 2);

    if (!path)
        return NULL;
    (void) stpcpy(parent ? stpcpy(stpcpy(path, parent), "/") : path, name);
    cluster->files[cluster->file_count] = (struct cluster_file){.path = path};
    return &cluster->files[cluster->file_count++];
}

static int
fail_for_memory(void)
{
    return fail(ENOMEM, "no memory for the list of files");
}

static int
note_problem(struct cluster *cluster, const char *path, const char *what, int error)
{
    return findings_add(&cluster->findings,
                        (struct finding){.path = path, .what = what, .block = NO_BLOCK, .error = error});
}

int
cluster_note_unreadable(struct cluster *cluster, const char *path, int error)
{
    bool was_dropped = !cluster->control.is_shut_down && (error == ENOENT || error == ESTALE);

    return was_dropped ? 0 : note_problem(cluster, path, "cannot be read", error);
}

/* ---- Names and sizes ---- */

static bool
holds_no_pages(const char *name)
{
    static const char *const patterns[] = {
        ".",          "..",       "pgsql_tmp*", "pg_internal.init*", "pg_control", "pg_filenode.map",
        "PG_VERSION", ".DS_Store"};

    if (isdigit((unsigned char) name[0]))
        return false;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* As for pg_checksums, any name is a relation's, and the number after its first dot is the segment. */
static int
admit_file(struct cluster *cluster, struct cluster_file *file, uint64_t bytes)
{
    uint64_t segment_pages = cluster->control.segment_pages;
    char *dot = strchrnul(strrchr(file->path, '/'), '.');
    char *end = dot;
    uint64_t segment = *dot && isdigit((unsigned char) dot[1]) ? strtoull(dot + 1, &end, 10) : 0;
    int status = 0;

    if (*dot && (segment == 0 || segment > NO_BLOCK / segment_pages))
        return note_problem(cluster, file->path, "not checked: its name does not end in a segment's number",
                            0);
    if (bytes / POSTGRES_PAGE_BYTES >= NO_BLOCK)
        return note_problem(cluster, file->path, "not checked: it is larger than any relation", 0);
    file->bytes = bytes;
    file->segment = (uint32_t) segment;
    file->stem_length = *end ? 0 : (uint32_t) (dot - file->path);
    cluster->relation_files++;

    if (bytes > segment_pages * POSTGRES_PAGE_BYTES)
        status = note_problem(cluster, file->path, "is longer than a segment can be", 0);
    if (status == 0 && bytes % POSTGRES_PAGE_BYTES != 0)
        status = findings_add(&cluster->findings,
                              (struct finding){.path = file->path,
                                               .what = "the file ends within this block",
                                               .block = (uint32_t) (bytes / POSTGRES_PAGE_BYTES)});
    return status;
}

/* A server takes the first segment that is not full for the last, and so would never see this one's rows. */
static int
check_segment_before(struct cluster *cluster, struct cluster_file file)
{
    char before[PATH_MAX + 16];
    struct stat status;

    (void) snprintf(before, sizeof before, file.segment > 1 ? "%.*s.%u" : "%.*s", (int) file.stem_length,
                    file.path, file.segment - 1);

    bool exists = fstatat(cluster->dir_fd, before, &status, 0) == 0;

    if (exists ? (uint64_t) status.st_size / POSTGRES_PAGE_BYTES >= cluster->control.segment_pages
               : errno != ENOENT)
        return 0;

    const struct cluster_file *culprit = add_entry(cluster, NULL, before);

    return !culprit ? fail_for_memory()
                    : note_problem(cluster, culprit->path,
                                   exists ? "is not full, though the next segment holds data"
                                          : "is missing, though the next segment holds data",
                                   0);
}

/* ---- Directories ---- */

static int list_directory(struct cluster *cluster, struct visit *visit);

static bool
is_own_version(const struct cluster *cluster, const char *name)
{
    char pattern[32];

    (void) snprintf(pattern, sizeof pattern, "PG_*_%u", cluster->control.catalog_version);
    return fnmatch(pattern, name, 0) == 0;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than a path of PATH_MAX, past which no directory opens. */

/* Takes `name` in the directory `parent_fd`, which `parent` describes unless it is the data directory. */
static int
take_entry(struct cluster *cluster, const struct visit *parent, int parent_fd, const char *name,
           enum level level)
{
    struct cluster_file *file = add_entry(cluster, parent ? parent->path : NULL, name);

    if (!file)
        return fail_for_memory();

    struct visit visit = {.parent = parent, .path = file->path, .level = level};

    if (fstatat(parent_fd, name, &visit.status, AT_SYMLINK_NOFOLLOW) != 0)
        return parent ? cluster_note_unreadable(cluster, file->path, errno)
                      : note_problem(cluster, file->path, "cannot be read", errno);
    if (S_ISLNK(visit.status.st_mode)) {
        cluster->has_links = true;
        if (fstatat(parent_fd, name, &visit.status, 0) != 0)
            return note_problem(cluster, file->path, "is a link that cannot be followed", errno);
    }
    if (S_ISDIR(visit.status.st_mode))
        return list_directory(cluster, &visit);
    if (!S_ISREG(visit.status.st_mode) || !parent || parent->level == LEVEL_VERSIONS)
        return note_problem(cluster, file->path, "not checked: it is not the kind of file that belongs there",
                            0);

    int status = admit_file(cluster, file, (uint64_t) visit.status.st_size);

    return status == 0 && file->segment > 0 && file->stem_length > 0 && file->bytes > 0
               ? check_segment_before(cluster, *file)
               : status;
}

static int
take_entries(struct cluster *cluster, struct visit *visit, DIR *directory)
{
    enum level below = visit->level == LEVEL_TABLESPACES ? LEVEL_VERSIONS : LEVEL_RELATIONS;

    for (;;) {
        errno = 0;

        const struct dirent *entry = readdir(directory);

        if (!entry)
            return errno ? cluster_note_unreadable(cluster, visit->path, errno) : 0;
        if (visit->level == LEVEL_VERSIONS ? !is_own_version(cluster, entry->d_name)
                                           : holds_no_pages(entry->d_name))
            continue;
        visit->has_own_version = visit->level == LEVEL_VERSIONS;

        int status = take_entry(cluster, visit, dirfd(directory), entry->d_name, below);

        if (status < 0)
            return status;
    }
}

static int
list_directory(struct cluster *cluster, struct visit *visit)
{
    for (const struct visit *above = visit->parent; above; above = above->parent)
        if (above->status.st_dev == visit->status.st_dev && above->status.st_ino == visit->status.st_ino)
            return note_problem(cluster, visit->path, "is a link to a directory that it lies in", 0);

    int fd = openat(cluster->dir_fd, visit->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    if (!directory) {
        int error = errno;

        if (fd >= 0)
            close(fd);
        return cluster_note_unreadable(cluster, visit->path, error);
    }

    int status = take_entries(cluster, visit, directory);

    closedir(directory);
    if (status == 0 && visit->level == LEVEL_VERSIONS && !visit->has_own_version)
        return note_problem(cluster, visit->path, "has no subdirectory for this cluster's version", 0);
    return status;
}

/* NOLINTEND(misc-no-recursion) */

int
cluster_list_files(struct cluster *cluster)
{
    int status = take_entry(cluster, NULL, cluster->dir_fd, "global", LEVEL_RELATIONS);

    if (status == 0)
        status = take_entry(cluster, NULL, cluster->dir_fd, "base", LEVEL_RELATIONS);
    return status < 0 ? status : take_entry(cluster, NULL, cluster->dir_fd, "pg_tblspc", LEVEL_TABLESPACES);
}
