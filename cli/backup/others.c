/*
 * others.c - the directories, the links, and the files that are not logged.
 *
 * They are listed just after a flush, and before the moment of the backup, so a logged file that is made
 * after that moment cannot slip in among them. They are copied once we have let go of the log.
 */
#include "cli/backup/backup.h"

#include "base/descriptor.h"
#include "proc/directory.h"
#include "proc/protocol.h"
#include "remote/format.h"
#include "storage/warm_list.h"
#include "wal/disk.h"
#include "wal/fences.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LONGEST_TICK_MS = 20
};

/* ---- Listing ---- */

static bool
is_pools_own(const char *path)
{
    static const char *const names[] = {
        SOCKET_NAME,
        LOG_NAME,
        IN_USE_NAME,
        WARM_LIST_NAME,
        (WARM_DRAFT_NAME),
        FENCES_DIRECTORY,
        WAL_DIRECTORY,
        WAL_CHECKPOINT_NAME,
        (WAL_CHECKPOINT_NAME ".new"),
        BUCKET_STUB_NAME, /* or a pool in the backup would displace the writer */
        (BUCKET_STUB_NAME ".new"),
        BUCKET_EARLIER_STUBS};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(path, names[i]) == 0)
            return true;
    return false;
}

static int
add(struct backup *self, const char *path, const struct stat *status)
{
    if (self->found_count == self->found_capacity) {
        size_t capacity = 2 * self->found_capacity + 64;
        struct found *grown = reallocarray(self->found, capacity, sizeof *grown);

        if (!grown)
            return fail_os(ENOMEM, "cannot list %s", self->dir);
        self->found = grown;
        self->found_capacity = capacity;
    }
    self->found[self->found_count] = (struct found){strdup(path), *status, false, false};
    self->bytes_expected += S_ISREG(status->st_mode) ? (uint64_t) status->st_size : 0;
    return self->found[self->found_count++].path ? 0 : fail_os(ENOMEM, "cannot list %s", self->dir);
}

static int
add_entry(struct backup *self, const char *parent, int parent_fd, const char *leaf)
{
    char path[PATH_MAX];
    struct stat status;

    if (snprintf(path, sizeof path, "%s%s%s", parent, *parent ? "/" : "", leaf) >= (int) sizeof path)
        return fail_os(ENAMETOOLONG, "cannot copy %.200s...", path);
    if (strcmp(leaf, ".") == 0 || strcmp(leaf, "..") == 0 || is_pools_own(path))
        return 0;
    if (fstatat(parent_fd, leaf, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 0 : fail_errno("cannot examine %s", path);
    if (S_ISLNK(status.st_mode) && fence_is_at(self->dir_fd, parent_fd, leaf))
        return 0; /* the file that it guards is whole in the backup */
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode))
        return add(self, path, &status);
    if (!S_ISSOCK(status.st_mode))
        print_note("%s is left out: it is a FIFO or a device", path);
    return 0;
}

/* "" is the pool's directory. */
static int
list_directory(struct backup *self, const char *path)
{
    int fd = path_open(self->dir_fd, *path ? path : ".", O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    int status = 0;

    if (!listing) {
        status = fd == -ENOENT ? 0 : fd < 0 ? fd : fail_errno("cannot list %s/%s", self->dir, path);
        descriptor_close(&fd);
        return status;
    }
    while (status == 0) {
        errno = 0;

        const struct dirent *entry = readdir(listing);

        if (!entry) {
            status = errno ? fail_errno("cannot list %s/%s", self->dir, path) : 0;
            break;
        }
        if ((status = add_entry(self, path, fd, entry->d_name)) == 0)
            status = logged_keep_up(self);
    }
    closedir(listing);
    return status;
}

int
others_list(struct backup *self)
{
    int status = list_directory(self, "");

    for (size_t i = 0; status == 0 && i < self->found_count; i++)
        if (S_ISDIR(self->found[i].status.st_mode))
            status = list_directory(self, self->found[i].path);
    return status;
}

static int
compare_found(const void *a, const void *b)
{
    return strcmp(((const struct found *) a)->path, ((const struct found *) b)->path);
}

static void
sort(struct backup *self)
{
    if (self->found_count > 1)
        qsort(self->found, self->found_count, sizeof *self->found, compare_found);
}

/* Of the first `count`, which are sorted. One that is not there at all is reported as changed. */
static int
add_late(struct backup *self, const char *path, size_t count, bool *exists)
{
    struct stat status = {.st_mode = S_IFREG};

    *exists = fstatat(self->dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0;

    struct found *found = count ? bsearch(&(struct found){.path = (char *) path}, self->found, count,
                                          sizeof *found, compare_found)
                                : NULL;
    int result = found ? 0 : add(self, path, &status);

    if (result == 0) {
        found = found ? found : &self->found[self->found_count - 1];
        found->status = status;
        found->has_changed = true;
    }
    return result;
}

/* A file that left the log meanwhile may have had another name when we listed, or not have existed. */
static int
add_those_that_left_the_log(struct backup *self)
{
    size_t count = self->found_count;
    char path[PATH_BYTES];
    int status = 0;

    sort(self);
    for (const struct rolled_name *name = self->roll->names; status == 0 && name; name = name->next) {
        bool goes_on = name->fate == ROLL_UNLOGGED;

        for (uint64_t segment = 0; status == 0 && goes_on; segment++) {
            status = add_late(self, path_of_segment(path, name->path, segment), count, &goes_on);
            goes_on = goes_on && name->file && name->file->segment_bytes &&
                      faccessat(self->dir_fd, path_of_segment(path, name->path, segment + 1), F_OK, 0) == 0;
        }
    }
    sort(self);
    return status;
}

/* ---- Directories ---- */

static int
make_directory(const struct backup *self, const char *path)
{
    return mkdirat(self->dest_fd, path, 0700) == 0 ? 0 : fail_errno("cannot make %s/%s", self->dest, path);
}

int
others_make_directories(struct backup *self)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < self->found_count; i++)
        if (S_ISDIR(self->found[i].status.st_mode))
            status = make_directory(self, self->found[i].path);
    return status;
}

int
others_make_parents(const struct backup *self, const char *path)
{
    char parent[PATH_MAX];
    int status = 0;

    for (const char *slash = path; status == 0 && (slash = strchr(slash, '/')); slash++) {
        struct stat like = self->dir_status;

        (void) snprintf(parent, sizeof parent, "%.*s", (int) (slash - path), path);
        if ((status = make_directory(self, parent)) < 0) {
            status = status == -EEXIST ? 0 : status;
            continue;
        }
        (void) fstatat(self->dir_fd, parent, &like, 0);
        if ((status = copy_attributes(self, parent, &like)) == 0)
            status = disk_sync_parent(self->dest_fd, parent);
    }
    return status;
}

/* From the bottom up, as a mode may shut us out. */
int
others_finish(struct backup *self)
{
    int status = 0;

    for (size_t i = self->found_count; status == 0 && i-- > 0;)
        if (S_ISDIR(self->found[i].status.st_mode))
            status = copy_attributes(self, self->found[i].path, &self->found[i].status);
    return status;
}

/* ---- Files ---- */

/* Does the log say what that name led to at the moment of the backup, be it nothing? */
static bool
is_told_by_log(const struct backup *self, const char *path)
{
    char stem[PATH_MAX];
    const struct rolled_name *name = roll_find_name(self->roll, path);

    if (name)
        return name->fate != ROLL_UNLOGGED;
    (void) snprintf(stem, sizeof stem, "%.*s", (int) path_stem_length(path), path);
    name = roll_find_name(self->roll, stem);
    return name && name->fate != ROLL_UNLOGGED && name->file && name->file->segment_bytes;
}

/* A file that was empty is copied so. It may have been on its way into the log, with commits from too late.
 */
static int
copy_regular(struct backup *self, struct found *found)
{
    struct file_facts facts = {0};
    int fd = path_open(self->dir_fd, found->path, O_RDONLY | O_NONBLOCK);
    int status = fd < 0 ? fd : path_describe(fd, found->path, &facts);
    const char *logged = status == 0 && found->status.st_nlink > 1
                             ? logged_path_of(self, wal_identity_of(&facts.identity))
                             : NULL;

    if (status == -ENOENT) {
        found->has_changed = true;
        return 0;
    }
    if (status == 0)
        status = others_make_parents(self, found->path);
    if (status == 0 && logged) {
        if (linkat(self->dest_fd, logged, self->dest_fd, found->path, 0) != 0)
            status = fail_errno("cannot make %s/%s", self->dest, found->path);
    } else if (status == 0) {
        found->is_other = true;
        self->other_files++;
        if ((status = copy_file(self, fd, found->path, found->status.st_size ? facts.bytes : 0, self->dest_fd,
                                found->path)) == 0)
            status = copy_attributes(self, found->path, &found->status);
    }
    descriptor_close(&fd);
    return status;
}

static int
copy_link(const struct backup *self, struct found *found)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(self->dir_fd, found->path, target, sizeof target - 1);

    if (length < 0) {
        found->has_changed = true;
        return errno == ENOENT || errno == EINVAL ? 0 : fail_errno("cannot read the link %s", found->path);
    }
    target[length] = '\0';
    if (symlinkat(target, self->dest_fd, found->path) != 0)
        return fail_errno("cannot make %s/%s", self->dest, found->path);
    if (fchownat(self->dest_fd, found->path, found->status.st_uid, found->status.st_gid,
                 AT_SYMLINK_NOFOLLOW) != 0)
        errno = 0; /* only root can */
    return 0;
}

/* Links come last, so that no path in DEST leads through one while we write. */
int
others_copy(struct backup *self)
{
    int status = add_those_that_left_the_log(self);

    /* File times move in ticks. A write in the tick of our listing would not show, so let that pass first. */
    if (self->backend)
        clock_sleep(LONGEST_TICK_MS * NS_PER_MS);
    for (size_t i = 0; status == 0 && i < self->found_count; i++)
        if (S_ISREG(self->found[i].status.st_mode) && !is_told_by_log(self, self->found[i].path))
            status = copy_regular(self, &self->found[i]);
    for (size_t i = 0; status == 0 && i < self->found_count; i++)
        if (S_ISLNK(self->found[i].status.st_mode) && !is_told_by_log(self, self->found[i].path))
            status = copy_link(self, &self->found[i]);
    return status;
}

void
others_note_changes(struct backup *self)
{
    for (struct found *found = self->found; found < self->found + self->found_count; found++) {
        const struct stat *then = &found->status;
        struct stat now;

        if (found->is_other && (fstatat(self->dir_fd, found->path, &now, AT_SYMLINK_NOFOLLOW) != 0 ||
                                now.st_ino != then->st_ino || now.st_size != then->st_size ||
                                path_ctime_ns(&now) != path_ctime_ns(then)))
            found->has_changed = true;
    }
}

void
others_end(struct backup *self)
{
    for (size_t i = 0; i < self->found_count; i++)
        free(self->found[i].path);
    free(self->found);
}
