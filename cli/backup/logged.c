/*
 * logged.c - the logged files, as of one frame of the log.
 *
 * Each file is copied while it is being written, so the copy is a mix of many moments. Replaying all records
 * from the last checkpoint to a frame that was durable after the copying mends that, as it does after a
 * crash. Files may join the log while we copy, so we go round until a frame is reached at which none is left.
 */
#include "cli/backup/backup.h"

#include "base/descriptor.h"
#include "proc/backend.h"
#include "wal/catalog.h"
#include "wal/disk.h"
#include "wal/replay.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_ROUNDS = 1000,
    MOST_COPIES_OF_ONE = 20,
    OUTCOME_PATIENCE_S = 120,
    OUTCOME_PAUSE_US = 500,
    REPLAY_MEMORY = 64 << 20
};

struct measure {
    struct stat first; /* segment */
    uint64_t segments, bytes;
    uint64_t changed_ns, modified_ns; /* the latest of any segment */
};

struct copy {
    uint64_t serial; /* its name in the work directory, or 0 */
    uint64_t history;
    unsigned count;
    struct measure before, after;
    const char *path;          /* its first name in DEST; NULL if it is not in the backup */
    struct replay_file replay; /* only once it has that */
    bool is_placed;
};

/* In the spool, before its payload. The spool never outlives this process. */
struct spooled {
    struct rolled_file *file;
    uint64_t history;
    struct wal_record record;
};

static const char *
work_name(char name[PATH_BYTES], const struct copy *copy, uint64_t segment)
{
    char serial[24];

    (void) snprintf(serial, sizeof serial, "%" PRIu64, copy->serial);
    return path_of_segment(name, serial, segment);
}

static struct copy *
copy_of(struct rolled_file *file)
{
    if (!file->copy && !(file->copy = calloc(1, sizeof(struct copy))))
        error_format_os(ENOMEM, "cannot list the logged files");
    return file->copy;
}

/* ---- Reading the log ---- */

static int
fail_spool(const struct backup *self)
{
    return fail_errno("cannot keep the log's records in %s", self->dest);
}

static int
take_frame(struct backup *self, struct wal_frame *frame)
{
    struct wal_entry entry;
    struct rolled_file *file;
    int status;

    while ((status = wal_next_record(&frame->records, &entry)) > 0 &&
           (status = roll_apply(self->roll, frame->epoch, &entry, &file)) == 0) {
        if (!file)
            continue;

        struct spooled spooled = {file, file->history, entry.record};

        (void) fwrite_unlocked(&spooled, sizeof spooled, 1, self->spool);
        (void) fwrite_unlocked(entry.bytes, 1, entry.record.length, self->spool);
    }
    self->log_bytes += frame->end - frame->position;
    return status == 0 && ferror(self->spool) ? fail_spool(self) : status;
}

/* 0 if there is no frame to read. */
static int
read_frame(struct backup *self)
{
    struct wal_frame frame;
    int status = wal_tail_next(&self->tail, &frame);

    if (status == -EOVERFLOW)
        return fail(EOVERFLOW, "%s; raise max_wal_size, or back up when less is being written",
                    error_message());
    return status <= 0 || (status = take_frame(self, &frame)) < 0 ? status : 1;
}

static int
read_through(struct backup *self, uint64_t epoch)
{
    int status = 0;

    while (status >= 0 && self->tail.reader.epoch <= epoch)
        status = read_frame(self);
    return status < 0 ? status : 0;
}

int
logged_keep_up(struct backup *self)
{
    return self->follows_log ? read_through(self, wal_tail_durable(&self->tail)) : 0;
}

/* Once the pool has closed, another may have started, and be changing the files with a log of its own. */
static int
check_pool(const struct backup *self)
{
    const struct wal *wal = self->tail.wal;

    return member_pool_open(wal->member) ? wal_check(wal) : member_fail_closed(wal->member);
}

/* Reads on until the log has told of everything that the disk can have shown us so far. */
static int
settle(struct backup *self)
{
    if (!self->follows_log)
        return 0;

    uint64_t epoch = wal_tail_durable(&self->tail);
    int status = check_pool(self);

    if (status == 0)
        status = read_through(self, epoch);
    for (uint64_t deadline = clock_now() + OUTCOME_PATIENCE_S * NS_PER_S;
         status >= 0 && !roll_is_settled(self->roll, epoch);) {
        if ((status = read_frame(self)) != 0 || (status = check_pool(self)) < 0)
            continue;
        if (clock_now() > deadline)
            return fail(ETIMEDOUT, "a truncate, rename or unlink has not ended in %d s; see `pinpool ios`",
                        OUTCOME_PATIENCE_S);
        clock_sleep(OUTCOME_PAUSE_US * NS_PER_US);
    }
    return status < 0 ? status : 0;
}

static int
open_spool(struct backup *self)
{
    int fd = openat(self->work_fd, "log", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd >= 0 && (self->spool = fdopen(fd, "r+")))
        return 0;

    int status = fail_spool(self);

    descriptor_close(&fd);
    return status;
}

int
logged_begin(struct backup *self)
{
    if (!self->backend)
        return roll_begin(self->dir_fd, (struct wal_records){0}, &self->roll);

    int status = open_spool(self);

    if (status < 0)
        return status;
    self->follows_log = true;
    if ((status = wal_tail_begin(&self->tail, &self->backend->pool.wal, self->dir_fd)) < 0 ||
        (status = roll_begin(self->dir_fd, self->tail.checkpoint.bindings, &self->roll)) < 0)
        return status;
    return settle(self);
}

static void
let_go_of_log(struct backup *self)
{
    if (!self->follows_log)
        return;
    self->checkpoint = self->tail.checkpoint.head;
    self->checkpoint.epoch = self->tail.reader.epoch;
    wal_tail_end(&self->tail);
    self->follows_log = false;
}

void
logged_end(struct backup *self)
{
    let_go_of_log(self);
    if (self->spool)
        (void) fclose(self->spool);
    roll_free(self->roll);
}

/* ---- Copying ---- */

/* -ENOENT unless that path leads to the file. */
static int
open_as(const struct backup *self, const struct rolled_file *file, const char *path)
{
    struct file_identity identity;
    int fd = path_open(self->dir_fd, path, O_RDONLY | O_NONBLOCK);
    int status = fd < 0 ? fd : path_identify(fd, path, &identity);

    if (status == 0 && wal_identity_equal(wal_identity_of(&identity), file->identity))
        return fd;
    descriptor_close(&fd);
    return status == 0 || status == -ENOTDIR ? -ENOENT : status;
}

/* A segmented file is never renamed. If it is unlinked meanwhile, its copy will not be used. */
static int
measure(const struct backup *self, const struct rolled_file *file, int fd, const char *path,
        struct measure *measured)
{
    char name[PATH_BYTES];
    struct stat status;

    if (fstat(fd, &status) != 0)
        return fail_errno("cannot examine %s", path);
    for (*measured = (struct measure){.first = status};;) {
        measured->segments++;
        measured->bytes += (uint64_t) status.st_size;
        measured->changed_ns = max_u64(measured->changed_ns, path_ctime_ns(&status));
        measured->modified_ns = max_u64(measured->modified_ns, (uint64_t) status.st_mtim.tv_sec * NS_PER_S +
                                                                   (uint64_t) status.st_mtim.tv_nsec);
        if (!file->segment_bytes)
            return 0;
        if (fstatat(self->dir_fd, path_of_segment(name, path, measured->segments), &status, 0) != 0)
            return errno == ENOENT ? 0 : fail_errno("cannot examine %s", name);
    }
}

static int
copy_segment(struct backup *self, const struct copy *copy, int first, const char *path, uint64_t segment)
{
    char name[PATH_BYTES];
    char to[PATH_BYTES];
    struct file_facts facts;

    path_of_segment(name, path, segment);

    int fd = segment == 0 ? first : path_open(self->dir_fd, name, O_RDONLY | O_NONBLOCK);
    int status = fd < 0 ? fd : path_describe(fd, name, &facts);

    if (status == 0)
        status = copy_file(self, fd, name, facts.bytes, self->work_fd, work_name(to, copy, segment));
    if (segment > 0)
        descriptor_close(&fd);
    return status;
}

static int
remove_copy(const struct backup *self, struct copy *copy)
{
    char name[PATH_BYTES];

    for (uint64_t segment = 0; copy->serial && segment < copy->before.segments; segment++)
        if (unlinkat(self->work_fd, work_name(name, copy, segment), 0) != 0 && errno != ENOENT)
            return fail_errno("cannot remove %s/" WAL_UNFINISHED_BACKUP "/%s", self->dest, name);
    copy->serial = 0;
    return 0;
}

static int
copy_open_file(struct backup *self, struct rolled_file *file, int fd, const char *path)
{
    struct copy *copy = copy_of(file);
    int status = copy ? remove_copy(self, copy) : -ENOMEM;

    if (status < 0 || (status = measure(self, file, fd, path, &copy->before)) < 0)
        return status;
    if (++copy->count > MOST_COPIES_OF_ONE)
        return fail(EBUSY, "the logged file %s keeps being changed from outside the log", path);
    roll_keep(file, copy->before.bytes, copy->before.changed_ns);
    copy->serial = ++self->copies;
    copy->history = file->history;
    for (uint64_t segment = 0; status == 0 && segment < copy->before.segments; segment++)
        status = copy_segment(self, copy, fd, path, segment);
    if (status == -ENOENT && file->segment_bytes) {
        copy->history = 0;
        return 0;
    }
    return status < 0 ? status : measure(self, file, fd, path, &copy->after);
}

/* The log says nothing of what is done to a file while it is not bound. Its times do. */
static bool
was_changed_from_outside(const struct rolled_file *file, const struct copy *copy)
{
    if (file->was_bound)
        return !file->is_bound && copy->after.changed_ns > file->changed_ns;
    return copy->after.modified_ns != copy->before.modified_ns || copy->after.bytes != copy->before.bytes;
}

static bool
has_copy(const struct rolled_file *file)
{
    return file->copy && ((const struct copy *) file->copy)->history == file->history;
}

static bool
needs_copy(const struct rolled_name *name)
{
    return name->fate == ROLL_LOGGED && !has_copy(name->file) && !roll_began_empty(name->file);
}

/* A file that is not under its name is being renamed or unlinked: by the pool, if the log then says so. */
static int
copy_by_name(struct backup *self, struct rolled_name *name)
{
    struct rolled_file *file = name->file;
    uint64_t changes = name->changes;
    int fd = open_as(self, file, name->path);

    if (fd == -ENOENT && file->next_path)
        fd = open_as(self, file, file->next_path);

    int status = fd >= 0 ? copy_open_file(self, file, fd, name->path) : fd == -ENOENT ? settle(self) : fd;

    if (fd == -ENOENT && name->changes == changes)
        name->fate = ROLL_UNLOGGED;
    descriptor_close(&fd);
    return status;
}

/* For a roll that is settled. */
static bool
has_all_copies(const struct backup *self)
{
    for (struct rolled_file *file = self->roll->files; file; file = file->next)
        if (has_copy(file) && was_changed_from_outside(file, file->copy))
            roll_end_history(file);
    for (const struct rolled_name *name = self->roll->names; name; name = name->next)
        if (needs_copy(name))
            return false;
    return true;
}

int
logged_copy(struct backup *self)
{
    for (int round = 0; round < MOST_ROUNDS; round++) {
        int status = 0;

        for (struct rolled_name *name = self->roll->names; status == 0 && name; name = name->next)
            if ((status = logged_keep_up(self)) == 0 && needs_copy(name))
                status = copy_by_name(self, name);
        if (status < 0 || (status = settle(self)) < 0)
            return status;
        if (has_all_copies(self)) {
            let_go_of_log(self);
            return 0;
        }
    }
    return fail(EBUSY, "files join the log faster than they can be copied");
}

/* ---- Replaying ---- */

/* We may never have seen the file. Its name will do for a guess at its permissions. */
static int
begin_empty(struct backup *self, struct copy *copy, const char *path)
{
    char name[PATH_BYTES];
    int status = remove_copy(self, copy);

    copy->before = copy->after = (struct measure){.first = self->dir_status};
    copy->after.first.st_mode = S_IFREG | S_IRUSR | S_IWUSR;
    (void) fstatat(self->dir_fd, path, &copy->after.first, 0);
    copy->serial = ++self->copies;
    return status < 0 ? status : copy_file(self, -1, path, 0, self->work_fd, work_name(name, copy, 0));
}

static int
prepare(struct backup *self, const struct rolled_name *name)
{
    char work[PATH_BYTES];
    struct rolled_file *file = name->file;
    struct copy *copy = copy_of(file);

    if (!copy || copy->path)
        return copy ? 0 : -ENOMEM;

    int status = has_copy(file) ? 0 : begin_empty(self, copy, name->path);

    copy->path = name->path;
    copy->replay = (struct replay_file){.bytes = file->first_bytes,
                                        .longest = copy->before.segments * file->segment_bytes};
    roll_describe(file, work_name(work, copy, 0), &copy->replay.file);
    return status;
}

static int
replay_spool(struct backup *self, struct replay *replay)
{
    static char payload[MAX_PAGE_BYTES];
    uint64_t total = (uint64_t) ftello(self->spool);
    struct spooled spooled;
    int status = fflush(self->spool) == 0 && fseeko(self->spool, 0, SEEK_SET) == 0 ? 0 : fail_spool(self);

    for (uint64_t done = 0, count = 1; status == 0 && done < total; count++) {
        if (fread_unlocked(&spooled, sizeof spooled, 1, self->spool) != 1 ||
            spooled.record.length > sizeof payload ||
            fread_unlocked(payload, 1, spooled.record.length, self->spool) != spooled.record.length)
            return fail_spool(self);

        struct copy *copy = spooled.file->copy;

        if (copy && copy->path && spooled.history == spooled.file->history)
            status =
                replay_apply(replay, &copy->replay, &(struct wal_entry){spooled.record, .bytes = payload});
        done += sizeof spooled + spooled.record.length;
        if (count % 4096 == 0)
            progress_show(&self->progress, "replayed", done, total);
    }
    return status < 0 ? status : replay_flush(replay);
}

static int
replay_all(struct backup *self)
{
    struct replay *replay;
    int status = replay_begin(self->work_fd, REPLAY_MEMORY, &replay);

    if (status == 0)
        status = replay_spool(self, replay);
    for (const struct rolled_file *file = self->roll->files; status == 0 && file; file = file->next) {
        struct copy *copy = file->copy;

        if (copy && copy->path && file->was_bound)
            status = replay_finish(replay, &copy->replay);
    }
    replay_end(replay);
    return status;
}

/* ---- Naming ---- */

/* A file that is logged under several names gets them all. */
static int
place_segments(const struct backup *self, const struct copy *copy, const char *path)
{
    struct stat like = copy->after.first;
    char from[PATH_BYTES];
    char to[PATH_BYTES];
    int status = 0;

    if (copy->replay.longest) /* it has several times, or records have changed it */
        like.st_mtim.tv_nsec = UTIME_OMIT;
    for (uint64_t segment = 0; status == 0 && (segment == 0 || copy->replay.file.segment_bytes); segment++) {
        path_of_segment(to, path, segment);
        if ((copy->is_placed
                 ? linkat(self->dest_fd, path_of_segment(from, copy->path, segment), self->dest_fd, to, 0)
                 : renameat(self->work_fd, work_name(from, copy, segment), self->dest_fd, to)) != 0)
            return errno == ENOENT && segment > 0 ? 0 : fail_errno("cannot make %s/%s", self->dest, to);
        status = copy_attributes(self, to, &like);
    }
    return status;
}

static int
place(struct backup *self, const struct rolled_name *name)
{
    struct copy *copy = name->file->copy;
    struct wal_file described;
    int status = others_make_parents(self, name->path);

    roll_describe(name->file, name->path, &described);
    if (status < 0 || (status = place_segments(self, copy, name->path)) < 0 ||
        (status = disk_sync_parent(self->dest_fd, name->path)) < 0)
        return status;
    copy->is_placed = true;
    self->logged_files++;
    return catalog_add(self->dest_fd, &described);
}

int
logged_finish(struct backup *self)
{
    int status = 0;

    for (const struct rolled_name *name = self->roll->names; status == 0 && name; name = name->next)
        if (name->fate == ROLL_LOGGED)
            status = prepare(self, name);
    if (status == 0 && self->spool)
        status = replay_all(self);
    for (const struct rolled_name *name = self->roll->names; status == 0 && name; name = name->next)
        if (name->fate == ROLL_LOGGED)
            status = place(self, name);
    return status;
}

const char *
logged_path_of(const struct backup *self, struct wal_identity identity)
{
    const struct rolled_file *file = roll_find_file(self->roll, identity);

    return file && file->copy ? ((const struct copy *) file->copy)->path : NULL;
}
