/* download.c - makes a bucket's files in a directory. */
#include "cli/restore/restore.h"

#include "base/conf.h"
#include "base/descriptor.h"
#include "base/group.h"
#include "proc/protocol.h"
#include "remote/state.h"
#include "wal/catalog.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In the work directory: an empty file for each name that is to be made beside it. No bucket has these names.
 */
#define OWNED "pinpool.unfinished-names"
#define OWNED_PATH WAL_UNFINISHED_DOWNLOAD "/" OWNED
#define SPENT_WORK "pinpool.unfinished-removal"

enum {
    FIRST_PATIENCE_MS = 10 * 1000,
    PATIENCE_MS = 60 * 1000,
    REPLAY_BYTES = 64 << 20,
    MOST_SEGMENTS_OF_FILE = 1 << 20,
    OPEN_DIRECTORIES = 16
};

struct download
download_new(const char *path, bool is_for_pool)
{
    (void) signal(SIGXFSZ, SIG_IGN);
    return (struct download){{path, .fd = -1, .lock_fd = -1, .listen_fd = -1}, is_for_pool, .work_fd = -1};
}

int
download_reach(struct download *self, const struct settings *settings)
{
    struct bucket *bucket = &self->bucket;
    int status = remote_open_store(settings, &bucket->store);

    bucket->patience_ms = FIRST_PATIENCE_MS;
    if (status == 0 && (status = bucket_read_head(bucket)) == 0 && bucket->head.time_ns == 0)
        status = fail(EAGAIN, "the writer of %s has not finished sending its files for the first time",
                      bucket->store->address.name);
    bucket->patience_ms = PATIENCE_MS;
    return status;
}

/* ---- The directory ---- */

static int
is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* The names are all read first, so a visit may move them. */
static int
visit_entries(struct download *self, const char *path, int (*visit)(struct download *self, const char *name))
{
    struct dirent **entries = NULL;
    int count = scandirat(self->directory.fd, path, &entries, is_entry, NULL);
    int status = count < 0 ? fail_errno("cannot list %s/%s", self->directory.path, path) : 0;

    for (int i = 0; i < count; i++) {
        if (status == 0)
            status = visit(self, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static int
refuse_entry(struct download *self, const char *name)
{
    return fail(ENOTEMPTY, "%s is not empty: it has %s. The files need a new or empty directory",
                self->directory.path, name);
}

/* A start that was refused, or a follower, leaves some of the pool's. */
static int
check_entry(struct download *self, const char *name)
{
    static const char *const of_pool[] = {CONF_FILE_NAME, LOG_NAME,         SOCKET_NAME,
                                          IN_USE_NAME,    BUCKET_STUB_NAME, BUCKET_EARLIER_STUBS};

    if (strcmp(name, WAL_UNFINISHED_DOWNLOAD) == 0 || strcmp(name, "lost+found") == 0)
        return 0;
    for (size_t i = 0; self->is_for_pool && i < sizeof of_pool / sizeof *of_pool; i++)
        if (strcmp(name, of_pool[i]) == 0)
            return 0;
    if (self->is_for_pool && strcmp(name, WAL_DIRECTORY) == 0 && visit_entries(self, name, refuse_entry) == 0)
        return 0;
    return refuse_entry(self, name);
}

static int
remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void) status, (void) kind, (void) place;
    return remove(path);
}

static int
remove_tree(const struct download *self, const char *name)
{
    char path[PATH_MAX];

    (void) snprintf(path, sizeof path, "%s/%s", self->directory.path, name);
    if (nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 && errno != ENOENT)
        return fail_errno("cannot remove %s", path);
    return 0;
}

static int
remove_if_moved(struct download *self, const char *name)
{
    char path[PATH_MAX];

    (void) snprintf(path, sizeof path, WAL_UNFINISHED_DOWNLOAD "/%s", name);
    return faccessat(self->directory.fd, path, F_OK, 0) != 0 && errno == ENOENT ? remove_tree(self, name) : 0;
}

/* Removes what a run that was cut off had made outside its work directory. */
static int
undo_last_run(struct download *self)
{
    if (faccessat(self->directory.fd, OWNED_PATH, F_OK, 0) != 0)
        return 0;

    int status = visit_entries(self, OWNED_PATH, remove_if_moved);

    if (status == 0 && self->is_for_pool && catalog_exists(self->directory.fd) &&
        (status = remove_tree(self, CATALOG_DIRECTORY)) == 0)
        status = disk_sync_directory(self->directory.fd, WAL_DIRECTORY);
    return status < 0 ? status : disk_sync_directory(self->directory.fd, ".");
}

int
download_begin(struct download *self)
{
    struct directory *directory = &self->directory;
    int status;

    if ((directory->fd < 0 && (status = directory_make(directory)) < 0) ||
        (status = directory_lock(directory)) < 0 || (status = undo_last_run(self)) < 0 ||
        (status = visit_entries(self, ".", check_entry)) < 0 ||
        (status = remove_tree(self, WAL_UNFINISHED_DOWNLOAD)) < 0)
        return status;
    if (mkdirat(directory->fd, WAL_UNFINISHED_DOWNLOAD, S_IRWXU) != 0)
        return fail_errno("cannot write in %s", directory->path);
    self->work_fd = disk_open_directory(directory->fd, WAL_UNFINISHED_DOWNLOAD);
    return self->work_fd < 0 ? self->work_fd : disk_sync_directory(directory->fd, ".");
}

/* ---- Names. Nothing but ours is in the work directory, and none of it is a symbolic link. ---- */

static int
make_parents(const struct download *self, const char *path)
{
    char parent[PATH_BYTES];
    int status = 0;

    for (const char *end = path; status == 0 && (end = strchr(end + 1, '/'));) {
        (void) snprintf(parent, sizeof parent, "%.*s", (int) (end - path), path);
        if (mkdirat(self->work_fd, parent, ACCESSPERMS) == 0) {
            group_share_directory(self->work_fd, parent);
            status = disk_sync_parent(self->work_fd, parent);
        } else if (errno != EEXIST) {
            status = fail_errno("cannot make the directory %s", parent);
        }
    }
    return status;
}

static uint64_t
segments_of(const struct manifest_file *file)
{
    uint64_t segment_bytes = file->format.segment_bytes;

    return segment_bytes ? divide_up(max_u64(restored(file)->longest, 1), segment_bytes) : 1;
}

/* A segmented file would take the one after its last segment for its own too. */
static int
check_name(const struct download *self, const struct manifest_name *name)
{
    char stem[PATH_BYTES];

    (void) snprintf(stem, sizeof stem, "%.*s", (int) path_stem_length(name->path), name->path);

    const struct manifest_name *other = manifest_find_name(&self->manifest, stem);

    if (other && other->file->format.segment_bytes &&
        path_segment_number(name->path, stem) <= segments_of(other->file))
        return fail(EBADMSG, "the bucket has a file %s, which is also a segment of %s", name->path, stem);
    if (segments_of(name->file) > MOST_SEGMENTS_OF_FILE)
        return fail(EFBIG, "%s would have more than %d segments", name->path, MOST_SEGMENTS_OF_FILE);
    return 0;
}

/* A file is made under its first name. */
static int
make_name(const struct download *self, const struct manifest_name *name)
{
    const struct manifest_file *file = name->file;
    struct replay_file *replay = &restored(file)->replay;
    int status = check_name(self, name);

    if (status < 0 || (status = make_parents(self, name->path)) < 0 || *replay->file.path)
        return status;
    *replay = (struct replay_file){{.segment_bytes = file->format.segment_bytes,
                                    .has_checksums = file->format.has_checksums,
                                    .page_bytes = file->format.page_bytes},
                                   .bytes = file->image_bytes};
    path_of_segment(replay->file.path, name->path, 0);

    mode_t mask = umask(0);

    umask(mask);
    return path_create(self->work_fd, name->path, mask);
}

static int
link_name(const struct download *self, const struct manifest_name *name)
{
    const char *first = restored(name->file)->replay.file.path;
    char from[PATH_BYTES];
    char to[PATH_BYTES];

    for (uint64_t i = 0; strcmp(first, name->path) != 0 && i < segments_of(name->file); i++)
        if (linkat(self->work_fd, path_of_segment(from, first, i), self->work_fd,
                   path_of_segment(to, name->path, i), 0) != 0)
            return fail_errno("cannot link %s to %s", to, from);
    return strchr(name->path, '/') ? disk_sync_parent(self->work_fd, name->path) : 0;
}

static int
visit_names(const struct download *self,
            int (*visit)(const struct download *self, const struct manifest_name *name))
{
    int status = 0;

    for (const struct manifest_name *name = self->manifest.names; status == 0 && name; name = name->next)
        status = visit(self, name);
    return status;
}

/* ---- The log ---- */

static int
replay_record(struct download *self, struct replay *replay, const struct bucket_entry *entry)
{
    static const uint8_t kinds[BUCKET_KINDS] = {
        [BUCKET_WRITE] = WAL_WRITE, [BUCKET_GROW] = WAL_GROW, [BUCKET_TRUNCATE] = WAL_TRUNCATE};
    const struct bucket_record *record = &entry->record;
    const struct manifest_file *file =
        kinds[record->kind] ? manifest_find_file(&self->manifest, record->file) : NULL;

    if (!file || entry->bytes < restored(file)->begun_at)
        return 0;
    return replay_apply(
        replay, &restored(file)->replay,
        &(struct wal_entry){{kinds[record->kind], .length = record->length, .value = record->value},
                            .bytes = entry->bytes});
}

static int
replay_records(struct download *self)
{
    struct bucket_records records = self->records;
    struct bucket_entry entry;
    struct replay *replay;
    int status = replay_begin(self->work_fd, REPLAY_BYTES, &replay);

    while (status == 0 && (status = bucket_next_record(&records, &entry)) > 0)
        status = replay_record(self, replay, &entry);
    if (status == 0)
        status = replay_flush(replay);
    for (const struct manifest_file *file = self->manifest.files; status == 0 && file; file = file->next) {
        struct restored_file *own = restored(file);

        own->replay.bytes = file->bytes;
        own->replay.longest = own->longest;
        status = replay_finish(replay, &own->replay);
    }
    replay_end(replay);
    return status;
}

/* ---- The steps ---- */

static int
own_name(struct download *self, const char *name)
{
    char path[PATH_MAX];

    if (strcmp(name, OWNED) == 0)
        return 0;
    (void) snprintf(path, sizeof path, OWNED "/%s", name);

    int fd = openat(self->work_fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR);

    if (fd < 0)
        return fail_errno("cannot write in %s", self->directory.path);
    close(fd);
    return 0;
}

static int
own_names(struct download *self)
{
    static const char *const of_pool[] = {WAL_CHECKPOINT_NAME, WAL_CHECKPOINT_NAME ".new",
                                          BUCKET_STUB_NAME ".new"};
    int status = mkdirat(self->work_fd, OWNED, S_IRWXU) == 0
                     ? visit_entries(self, WAL_UNFINISHED_DOWNLOAD, own_name)
                     : fail_errno("cannot write in %s", self->directory.path);

    for (size_t i = 0; status == 0 && self->is_for_pool && i < sizeof of_pool / sizeof *of_pool; i++)
        status = own_name(self, of_pool[i]);
    if (status == 0)
        status = disk_sync_directory(self->work_fd, OWNED);
    return status < 0 ? status : disk_sync_directory(self->work_fd, ".");
}

static int
move_out(struct download *self, const char *name)
{
    if (strcmp(name, OWNED) != 0 && renameat(self->work_fd, name, self->directory.fd, name) != 0)
        return fail_errno("cannot make %s/%s", self->directory.path, name);
    return 0;
}

int
download_files(struct download *self, uint64_t at_ns)
{
    int status;

    if ((status = moment_fetch(self, at_ns)) < 0 || (status = visit_names(self, make_name)) < 0 ||
        (status = images_fetch(self)) < 0 || (status = replay_records(self)) < 0 ||
        (status = visit_names(self, link_name)) < 0 || (status = own_names(self)) < 0)
        return status;
    self->has_moved_files = true;
    return visit_entries(self, WAL_UNFINISHED_DOWNLOAD, move_out);
}

/* The rename ends it in one step, so the list of names is whole for as long as it counts. */
int
download_finish(struct download *self)
{
    int dir_fd = self->directory.fd;
    int status = disk_sync_directory(dir_fd, ".");

    if (status < 0)
        return status;
    if (renameat(dir_fd, WAL_UNFINISHED_DOWNLOAD, dir_fd, SPENT_WORK) != 0)
        return fail_errno("cannot write in %s", self->directory.path);
    descriptor_close(&self->work_fd);
    status = disk_sync_directory(dir_fd, ".");
    return status < 0 ? status : remove_tree(self, SPENT_WORK);
}

void
download_end(struct download *self)
{
    struct first_error error = {0};

    first_error_note(&error, -EIO);
    progress_erase();
    if (self->work_fd >= 0 && !self->has_moved_files && remove_tree(self, WAL_UNFINISHED_DOWNLOAD) < 0)
        (void) first_error_raise(&error);
    moment_free(self);
    store_close(self->bucket.store);
    descriptor_close(&self->work_fd);
    descriptor_close(&self->directory.lock_fd);
    descriptor_close(&self->directory.fd);
}
