/* backup.c - backup: copies a pool's directory, with its logged files as of one moment. */
#include "cli/backup/backup.h"

#include "base/descriptor.h"
#include "proc/backend.h"
#include "proc/directory.h"
#include "wal/catalog.h"
#include "wal/disk.h"
#include "wal/recovery.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    LOCK_PATIENCE_S = 120,
    LOCK_PAUSE_MS = 10
};

/* ---- The source ---- */

static int
check_needs_no_recovery(struct backup *self)
{
    struct checkpoint_file checkpoint;
    int status = checkpoint_file_read(self->dir_fd, &checkpoint);

    self->checkpoint = checkpoint.head;
    free(checkpoint.memory);
    if (status == -EBADMSG || checkpoint.head.needs_replay)
        return fail(EUCLEAN, "the files in %s need recovery; run `pinpool start` there first", self->dir);
    return status < 0 && status != -ENOENT ? status : recovery_check_is_whole(self->dir_fd, self->dir);
}

/* A pool that holds the lock and does not answer is starting or stopping. While we hold it, none starts. */
static int
attach_or_lock(struct backup *self)
{
    for (uint64_t deadline = clock_now() + LOCK_PATIENCE_S * NS_PER_S;;
         clock_sleep(LOCK_PAUSE_MS * NS_PER_MS)) {
        if (flock(self->dir_fd, LOCK_SH | LOCK_NB) == 0)
            return check_needs_no_recovery(self);
        if (errno != EWOULDBLOCK)
            return fail_errno("cannot lock %s", self->dir);

        int status = pp_attach(self->dir, &self->backend);

        if (status == 0 && self->backend->pool.member.settings.follow)
            return fail(EINVAL,
                        "%s is a follower, whose files are not on this disk; `pinpool restore` copies them",
                        self->dir);
        if (status != -ECONNREFUSED)
            return status;
        if (clock_now() > deadline)
            return fail(EBUSY, "%s is still locked after %d s, and no pool answers there", self->dir,
                        LOCK_PATIENCE_S);
    }
}

static int
open_source(struct backup *self)
{
    if ((self->dir_fd = disk_open_directory(AT_FDCWD, self->dir)) < 0)
        return self->dir_fd;
    if (fstat(self->dir_fd, &self->dir_status) != 0)
        return fail_errno("cannot examine %s", self->dir);
    return attach_or_lock(self);
}

static int
flush(const struct backup *self)
{
    return self->backend ? pp_checkpoint(self->backend) : 0;
}

/* ---- The destination ---- */

/* Goes by the nearest directory that exists, and by what is above that, however the path is spelled. */
static int
check_is_outside(const struct backup *self)
{
    char path[PATH_MAX];
    struct stat below = {0};
    struct stat status;
    int fd;

    (void) snprintf(path, sizeof path, "%s%s", *self->dest == '/' ? "/." : "./", self->dest);
    while ((fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 && strrchr(path, '/'))
        *strrchr(path, '/') = '\0';
    while (fstat(fd, &status) == 0 && (status.st_dev != below.st_dev || status.st_ino != below.st_ino)) {
        bool is_source = status.st_dev == self->dir_status.st_dev && status.st_ino == self->dir_status.st_ino;
        int parent = is_source ? -1 : openat(fd, "..", O_PATH | O_CLOEXEC);

        close(fd);
        if (is_source)
            return fail(EINVAL, "%s is inside %s; put the backup outside the pool's directory", self->dest,
                        self->dir);
        fd = parent;
        below = status;
    }
    descriptor_close(&fd);
    return 0;
}

static int
is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int
check_is_empty(const struct backup *self)
{
    struct dirent **entries;
    int count = scandirat(self->dest_fd, ".", &entries, is_entry, NULL);

    if (count < 0)
        return fail_errno("cannot list %s", self->dest);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    if (count == 0)
        return 0;
    return fail(ENOTEMPTY, "%s is not empty%s; a backup needs a new or empty directory", self->dest,
                faccessat(self->dest_fd, WAL_UNFINISHED_BACKUP, F_OK, 0) == 0
                    ? ": it holds a backup that was not finished"
                    : "");
}

/* Of two backups that both find it empty, only one can make the work directory. */
static int
open_destination(struct backup *self, bool *is_new)
{
    struct directory directory = {.path = self->dest, .fd = -1};
    int status = check_is_outside(self);

    if (status < 0)
        return status;
    *is_new = access(self->dest, F_OK) != 0;
    status = *is_new ? directory_make(&directory) : 0;
    descriptor_close(&directory.fd);
    if (status < 0 || (status = self->dest_fd = disk_open_directory(AT_FDCWD, self->dest)) < 0 ||
        (status = check_is_empty(self)) < 0)
        return status;
    if (*is_new)
        fchmod(self->dest_fd, S_IRWXU);
    if (mkdirat(self->dest_fd, WAL_UNFINISHED_BACKUP, S_IRWXU) != 0)
        return fail_errno("cannot make %s/" WAL_UNFINISHED_BACKUP, self->dest);
    if ((self->work_fd = disk_open_directory(self->dest_fd, WAL_UNFINISHED_BACKUP)) < 0)
        return self->work_fd;
    return disk_sync_directory(self->dest_fd, ".");
}

static int
remove_work_file(void *unused, int fd, const char *name)
{
    (void) unused;
    return unlinkat(fd, name, 0) == 0 ? 0 : fail_errno("cannot remove " WAL_UNFINISHED_BACKUP "/%s", name);
}

static int
mark_as_finished(const struct backup *self, bool is_new)
{
    int status = disk_list(self->work_fd, ".", remove_work_file, NULL);

    if (status < 0 || (status = disk_sync_directory(self->dest_fd, ".")) < 0)
        return status;
    if (unlinkat(self->dest_fd, WAL_UNFINISHED_BACKUP, AT_REMOVEDIR) != 0)
        return fail_errno("cannot remove %s/" WAL_UNFINISHED_BACKUP, self->dest);
    return is_new ? copy_attributes(self, ".", &self->dir_status) : disk_sync_directory(self->dest_fd, ".");
}

/* ---- What a pool remembers: which files are logged, and which marks have been given out ---- */

static int
make_catalog(const struct backup *self)
{
    if (mkdirat(self->dest_fd, WAL_DIRECTORY, S_IRWXU) != 0 ||
        mkdirat(self->dest_fd, CATALOG_DIRECTORY, S_IRWXU) != 0)
        return fail_errno("cannot make %s/" CATALOG_DIRECTORY, self->dest);
    return 0;
}

/* When root makes the backup, the pool's user must still be able to start there. */
static int
hand_over_entry(void *owner, int fd, const char *name)
{
    const struct stat *like = owner;

    if (geteuid() == 0 && fchownat(fd, name, like->st_uid, like->st_gid, AT_SYMLINK_NOFOLLOW) != 0 &&
        errno != EPERM)
        return fail_errno("cannot set the owner of %s", name);
    return 0;
}

/* The source goes on to give out marks for commits that the backup lacks. Here they count as lost. */
static int
write_checkpoint(const struct backup *self)
{
    struct wal_checkpoint head = self->checkpoint;
    struct stat like;

    if (fstatat(self->dir_fd, CATALOG_DIRECTORY, &like, 0) != 0)
        return fail_errno("cannot examine " CATALOG_DIRECTORY);
    checkpoint_note_gap(&head, head.epoch, head.epoch + UNKNOWN_EPOCHS - 1);

    int status = checkpoint_file_write(self->dest_fd, &head, (struct wal_records){0});

    if (status < 0 || (status = hand_over_entry(&like, self->dest_fd, WAL_CHECKPOINT_NAME)) < 0 ||
        (status = disk_list(self->dest_fd, CATALOG_DIRECTORY, hand_over_entry, &like)) < 0 ||
        (status = copy_attributes(self, CATALOG_DIRECTORY, &like)) < 0)
        return status;
    return copy_attributes(self, WAL_DIRECTORY, &like);
}

/* ---- The command ---- */

/* The second flush brings to disk what was done to the other files meanwhile, so that their times show it. */
static int
copy_all(struct backup *self)
{
    int status;

    if ((status = flush(self)) < 0 || (status = logged_begin(self)) < 0 || (status = others_list(self)) < 0 ||
        (status = logged_copy(self)) < 0 || (status = others_make_directories(self)) < 0)
        return status;

    bool is_logged = catalog_exists(self->dir_fd);

    if ((is_logged && (status = make_catalog(self)) < 0) || (status = logged_finish(self)) < 0 ||
        (is_logged && (status = write_checkpoint(self)) < 0) || (status = others_copy(self)) < 0 ||
        (self->other_files > 0 && (status = flush(self)) < 0))
        return status;
    others_note_changes(self);
    return others_finish(self);
}

static int
report(const struct backup *self, bool json)
{
    uint64_t elapsed_ns = clock_now() - self->started_ns;
    json_t *changed = json_array();

    for (size_t i = 0; i < self->found_count; i++) {
        if (!self->found[i].has_changed)
            continue;
        json_array_append_new(changed, text_to_json(self->found[i].path));
        if (!json) {
            (void) fputs("changed during the backup, and not logged: ", stdout);
            print_text(self->found[i].path);
            putchar('\n');
        }
    }
    if (json)
        return print_json(json_pack(
            "{sI sI sI sI sI sI so}", "logged_files", (json_int_t) self->logged_files, "other_files",
            (json_int_t) self->other_files, "bytes", (json_int_t) self->bytes_copied, "log_bytes",
            (json_int_t) self->log_bytes, "mark", (json_int_t) self->checkpoint.epoch - 1, "elapsed_ms",
            (json_int_t) (elapsed_ns / NS_PER_MS), "changed", changed));
    json_decref(changed);
    printf("backed up %" PRIu64 " logged and %" PRIu64 " other files (%s, and %s of log) in %s\n",
           self->logged_files, self->other_files, format_bytes((double) self->bytes_copied).text,
           format_bytes((double) self->log_bytes).text, format_duration((double) elapsed_ns).text);
    return EXIT_OK;
}

static int
backup(const struct arguments *arguments)
{
    struct backup self = {arguments->dir, arguments->operands[0], .dir_fd = -1,
                          .dest_fd = -1,  .work_fd = -1,          .started_ns = clock_now()};
    bool is_new = false;
    int code;

    if (!*self.dest)
        return print_misuse(arguments->command, "DEST is empty");
    (void) signal(SIGXFSZ, SIG_IGN);
    if (open_source(&self) < 0 || open_destination(&self, &is_new) < 0) {
        code = print_pool_failure();
    } else {
        bool failed = copy_all(&self) < 0 || mark_as_finished(&self, is_new) < 0;

        progress_erase();
        code = failed ? print_failure("%s. The backup is not finished; remove %s", pp_errmsg(), self.dest)
                      : report(&self, arguments->json);
    }
    logged_end(&self);
    others_end(&self);
    free(self.buffer);
    pp_detach(self.backend);
    descriptor_close(&self.work_fd);
    descriptor_close(&self.dest_fd);
    descriptor_close(&self.dir_fd);
    return code;
}

const struct command backup_command = {
    .name = "backup",
    .summary = "copy the directory, with its logged files as of one moment",
    .details = "Copies DIR to DEST, which must be new or empty, while writers go on. The logged\n"
               "files are as of one moment between commits, and need no recovery. Other files\n"
               "are copied after a flush, and are named if they change meanwhile.\n"
               "Until all is synced, DEST holds " WAL_UNFINISHED_BACKUP ", and no pool starts\n"
               "there. The pool may also be stopped.",
    .example = "pinpool backup -D data /backups/monday",
    .takes = TAKES_DEST | TAKES_JSON,
    .run = backup,
};
