/* recovery.c - brings a directory's files up to the end of its log. */
#include "wal/recovery.h"

#include "base/clock.h"
#include "base/error.h"
#include "storage/segments.h"
#include "wal/catalog.h"
#include "wal/checkpoint_file.h"
#include "wal/disk.h"
#include "wal/fences.h"
#include "wal/plain_file.h"
#include "wal/reader.h"
#include "wal/survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    PROGRESS_MS = 1000,
    INTENTS = MAX_BACKENDS + MAX_OWN_SLOTS,
    /* After the last whole frame, one epoch may have been sealed and one open. */
    EPOCHS_IN_FLIGHT = 2
};

struct recovery {
    const struct recovery_options *options;
    int dir_fd;
    struct checkpoint_file checkpoint;
    struct wal_survey *survey;
    uint64_t end_epoch, end_position; /* of the first frame that is not there */
    bool lost_its_end;
    bool is_original; /* the directory is the one that the log was written in, and not a copy */
    uint64_t next_report;
};

/* For what only the user can settle. Returns 0 if they have asked us to go on. */
static int
refuse(const struct recovery *self, int status, const char *remedy)
{
    const struct recovery_options *options = self->options;

    if (status != -ENOENT && status != -EBADMSG && status != -ESTALE && status != -EXDEV)
        return status;
    if (options->salvages) {
        member_log(options->logger, "salvage goes on without this: %s", error_message());
        return 0;
    }
    return fail(EUCLEAN,
                "%s needs recovery, but %s. %s, or restore a backup; or keep what can be recovered, and lose "
                "the rest, with `pinpool wal --salvage -D %s`",
                options->dir, error_message(), remedy, options->dir);
}

/* The log is never removed or replayed if it may be all that another directory has. */
static int
check_log_is_ours(const struct recovery *self)
{
    int status = log_files_check_own(self->dir_fd, self->checkpoint.head.run);
    const char *dir = self->options->dir;

    if (status == -EXDEV && !self->checkpoint.head.needs_replay)
        return fail(EUCLEAN, "%s has nothing to replay, but %s. Move that " WAL_DIRECTORY " away", dir,
                    error_message());
    if (status == -EXDEV)
        return fail(EUCLEAN,
                    "%s needs recovery, but %s. Put this directory's own " WAL_DIRECTORY
                    " back, or restore a backup; or move that one away and lose the commits since the last "
                    "checkpoint with `pinpool wal --salvage -D %s`",
                    dir, error_message(), dir);
    return status == -ENOENT ? 0 : status;
}

static int
check_log_is_not_shared(struct recovery *self)
{
    const struct wal_checkpoint *head = &self->checkpoint.head;
    struct wal_identity directory;
    struct wal_identity log;
    struct stat link;
    int status = disk_identify(self->dir_fd, ".", &directory);

    self->is_original = wal_identity_equal(directory, head->directory);
    if (status < 0 || self->is_original ||
        fstatat(self->dir_fd, WAL_DIRECTORY, &link, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISLNK(link.st_mode) ||
        disk_identify(self->dir_fd, WAL_DIRECTORY, &log) < 0 || !wal_identity_equal(log, head->log_directory))
        return status;
    return fail(EUCLEAN,
                "%s is a copy, but its " WAL_DIRECTORY
                " is a link to the original's log, which recovery would "
                "use up. Replace the link by a copy of that log",
                self->options->dir);
}

/* ---- The first pass ---- */

/*
 * The last frame may be only in the kernel's cache, if the pool died or its sync failed. Were we to replay
 * that and then lose power, the files would hold part of a frame that the log does not.
 */
static int
make_log_durable(const struct recovery *self)
{
    char name[LOG_FILE_NAME_BYTES];
    struct log_files list;
    int status = log_files_list(self->dir_fd, &list);

    for (size_t i = 0; status == 0 && i < list.count; i++) {
        int fd = openat(self->dir_fd, log_file_name(name, list.files[i].position), O_RDONLY | O_CLOEXEC);

        status = fd < 0 ? fail_errno("cannot open %s", name) : disk_sync(fd, name);
        /* The kernel tells of a failure once. What it dropped then is what we are about to do without. */
        if (status == -EIO)
            status = disk_sync(fd, name);
        if (status == 0)
            posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        descriptor_close(&fd);
    }
    free(list.files);
    return status;
}

static void
report_progress(struct recovery *self, const char *doing, uint64_t position)
{
    if (clock_now() < self->next_report)
        return;
    self->next_report = clock_after_ms(PROGRESS_MS);
    member_log(self->options->logger, "recovery has %s %" PRIu64 "MB of the log", doing,
               (position - self->checkpoint.head.position) >> 20);
}

static int
survey_log(struct recovery *self)
{
    struct wal_reader reader = wal_reader_begin(self->dir_fd, &self->checkpoint.head);
    struct wal_frame frame;
    int status = survey_records(self->survey, self->checkpoint.bindings);
    int found = status < 0 ? 0 : make_log_durable(self);

    while (status == 0 && found >= 0 && (found = wal_reader_next(&reader, &frame)) > 0) {
        status = survey_records(self->survey, frame.records);
        report_progress(self, "checked", frame.end);
    }
    if (status == 0 && found == 0)
        found = wal_reader_check_end(&reader);
    if (status == 0 && found == 0 && reader.found_part)
        member_log(self->options->logger, "the last frame, of epoch %" PRIu64 ", is torn, and is left out",
                   reader.epoch);
    self->end_epoch = reader.epoch;
    self->end_position = reader.position;
    self->lost_its_end = found < 0;
    wal_reader_end(&reader);
    return status == 0 && found < 0 ? refuse(self, found, "Put the whole of " WAL_DIRECTORY " back") : status;
}

/* ---- The files ---- */

static bool
exists(const struct recovery *self, const char *path)
{
    struct stat status;

    return fstatat(self->dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct surveyed_file *
bound_file(const struct recovery *self, const struct wal_party *party)
{
    return party->part == WAL_BOUND_PART ? self->survey->files[party->number] : NULL;
}

/* If the log's end is lost, the rename may have been done long ago, and the old name used again. */
static bool
has_old_name(const struct recovery *self, const struct wal_names *names)
{
    struct file_facts facts;

    if (!self->lost_its_end || !self->is_original)
        return exists(self, names->paths);
    return path_facts(self->dir_fd, names->paths, &facts) == 0 &&
           wal_identity_equal(wal_identity_of(&facts.identity), names->subject.identity);
}

/* An intent with no outcome will be finished. Its victim does not matter, and its subject has either name. */
static void
foresee(struct recovery *self, const struct wal_names *names)
{
    struct surveyed_file *subject = bound_file(self, &names->subject);

    if (subject)
        path_of_segment(subject->replay.file.path,
                        has_old_name(self, names) ? names->paths : wal_second_path(names), 0);
    if (bound_file(self, &names->victim))
        survey_unbind(self->survey, names->victim.number);
}

static int
check_file(const struct recovery *self, const struct wal_file *file)
{
    struct wal_identity identity;
    uint64_t bytes;
    int status = plain_file_examine(self->dir_fd, file, &identity, &bytes);

    if (status == -ENOENT || status == -ENOTDIR)
        return fail(ENOENT, "the logged file %s is missing", file->path);
    if (status == -EISDIR || status == -EINVAL || status == -ELOOP || status == -ENXIO)
        return fail(ESTALE, "the logged file %s has been replaced by something that is not a file",
                    file->path);
    if (status == 0 && self->is_original && !wal_identity_equal(identity, file->identity))
        return fail(ESTALE, "the logged file %s has been replaced by another", file->path);
    if (status == 0 && bytes < file->synced_bytes)
        return fail(ESTALE,
                    "the logged file %s has %" PRIu64 " bytes, and had %" PRIu64 " when it was last synced",
                    file->path, bytes, file->synced_bytes);
    return status;
}

static int
check_files(struct recovery *self)
{
    struct wal_survey *survey = self->survey;
    int status = 0;

    for (uint32_t caller = 0; caller < INTENTS; caller++)
        if (survey->intents[caller])
            foresee(self, &survey->intents[caller]->names);
    for (uint32_t number = 0; status == 0 && number < self->survey->numbers_used; number++) {
        if (survey->files[number] && (status = check_file(self, &survey->files[number]->replay.file)) < 0) {
            status =
                refuse(self, status,
                       self->is_original ? "Put it back (if you have only a copy of it, start in a copy of "
                                           "the whole directory)"
                                         : "Put it back");
            survey_unbind(survey, number);
        }
    }
    return status;
}

static int
sync_between_removals(void *arg, const char *path)
{
    return disk_sync_parent(((const struct recovery *) arg)->dir_fd, path);
}

/* Its names stayed claimed until its outcome was durable, so nothing else can have come to have them. */
static int
finish_intent(struct recovery *self, const struct surveyed_intent *intent)
{
    const struct wal_names *names = &intent->names;
    bool is_rename = intent->kind == WAL_RENAME;
    const char *to = is_rename ? wal_second_path(names) : names->paths;
    struct surveyed_file *subject = bound_file(self, &names->subject);
    struct removal removal = {self->dir_fd, to, names->is_segmented, sync_between_removals, self};
    uint64_t remaining;
    int status =
        is_rename ? path_rename(self->dir_fd, names->paths, to, true) : segments_remove(&removal, &remaining);

    if (subject)
        path_of_segment(subject->replay.file.path, to, 0);
    if (status < 0 || (status = disk_sync_parent(self->dir_fd, to)) < 0 ||
        (status = disk_sync_parent(self->dir_fd, names->paths)) < 0)
        return status;
    return catalog_exists(self->dir_fd) ? catalog_follow(self->dir_fd, names, is_rename) : 0;
}

/* If the log's end is lost, so may an outcome be, and the names may since have gone to other files. */
static int
finish_intents(struct recovery *self)
{
    int status = 0;

    for (uint32_t caller = 0; status == 0 && caller < INTENTS; caller++) {
        const struct surveyed_intent *intent = self->survey->intents[caller];

        if (intent && self->lost_its_end)
            member_log(self->options->logger, "salvage does not finish the %s of %s, whose outcome is lost",
                       wal_kind_name(intent->kind), intent->names.paths);
        else if (intent)
            status = finish_intent(self, intent);
    }
    return status;
}

/* ---- The second pass ---- */

static int
replay_records(struct recovery *self, struct replay *replay, struct wal_records records, uint64_t *count)
{
    struct wal_entry entry;
    int status;

    while ((status = wal_next_record(&records, &entry)) > 0) {
        const struct wal_record *record = &entry.record;
        struct surveyed_file *file = self->survey->files[record->number];
        bool changes = record->kind == WAL_WRITE || record->kind == WAL_GROW ||
                       (record->kind == WAL_TRUNCATE && record->stage == WAL_DONE);

        if (++*count > (file ? file->bound_at : UINT64_MAX) && changes &&
            (status = replay_apply(replay, &file->replay, &entry)) < 0)
            break;
    }
    return status;
}

static int
replay_frames(struct recovery *self, struct replay *replay)
{
    struct wal_reader reader = wal_reader_begin(self->dir_fd, &self->checkpoint.head);
    struct wal_frame frame;
    uint64_t count = 0;
    int status = replay_records(self, replay, self->checkpoint.bindings, &count);

    while (status == 0 && reader.epoch < self->end_epoch) {
        status = wal_reader_next(&reader, &frame);
        if (status == 0)
            status = fail(EIO, "the log changed while it was being replayed");
        if (status > 0 && (status = replay_records(self, replay, frame.records, &count)) == 0)
            report_progress(self, "replayed", frame.end);
    }
    wal_reader_end(&reader);
    return status;
}

/* Returns how many files there were. */
static int
replay_log(struct recovery *self)
{
    struct surveyed_file **files = self->survey->files;
    struct replay *replay;
    int count = 0;
    int status = replay_begin(self->dir_fd, self->options->memory, &replay);

    if (status == 0)
        status = replay_frames(self, replay);
    for (uint32_t number = 0; status == 0 && number < self->survey->numbers_used; number++)
        if (files[number] && files[number]->is_being_cut)
            status =
                replay_apply(replay, &files[number]->replay,
                             &(struct wal_entry){.record = {WAL_TRUNCATE, .value = files[number]->cut_to}});
    if (status == 0)
        status = replay_flush(replay);
    for (uint32_t number = 0; status == 0 && number < self->survey->numbers_used; number++) {
        if (files[number]) {
            status = replay_finish(replay, &files[number]->replay);
            count++;
        }
    }
    replay_end(replay);
    return status < 0 ? status : count;
}

static int
recover(struct recovery *self)
{
    struct wal_checkpoint *head = &self->checkpoint.head;
    uint64_t began = clock_now();
    int status = (self->survey = calloc(1, sizeof *self->survey)) ? 0 : fail_os(ENOMEM, "cannot recover");

    member_log(self->options->logger, "the last pool did not stop cleanly; recovering from epoch %" PRIu64,
               head->epoch);
    self->next_report = clock_after_ms(PROGRESS_MS);
    if (status < 0 || (status = check_log_is_not_shared(self)) < 0 || (status = survey_log(self)) < 0 ||
        (status = check_files(self)) < 0)
        return status;
    log_file_remove_unfinished(self->dir_fd); /* it may have taken the last of the disk */
    if ((status = finish_intents(self)) < 0)
        return status;

    int files = replay_log(self);
    uint64_t frames = self->end_epoch - head->epoch;
    uint64_t bytes = self->end_position - head->position;

    if (files < 0)
        return files;
    checkpoint_note_gap(head, self->end_epoch,
                        self->end_epoch + (self->lost_its_end ? UNKNOWN_EPOCHS : EPOCHS_IN_FLIGHT) - 1);
    if ((status = checkpoint_file_write(self->dir_fd, head, (struct wal_records){0})) == 0)
        member_log(self->options->logger,
                   "recovery replayed %" PRIu64 " commits in %" PRIu64 " frames (%" PRIu64
                   "kB) on %d files in %" PRIu64 " ms",
                   self->survey->commits, frames, bytes >> 10, files, (clock_now() - began) / NS_PER_MS);
    return status;
}

/* With no checkpoint to say where the log begins, or whose it is, salvage can only start afresh. */
static int
do_without_checkpoint(struct recovery *self)
{
    int status = refuse(self, -EBADMSG, "Put a sound copy of it back");

    if (status == 0 && (status = log_files_remove_all(self->dir_fd)) == -ENOENT)
        status = 0;
    checkpoint_note_gap(&self->checkpoint.head, 1, UNKNOWN_EPOCHS);
    return status < 0 ? status
                      : checkpoint_file_write(self->dir_fd, &self->checkpoint.head, (struct wal_records){0});
}

/* The checkpoint file that we read may not be durable yet, if the last pool died as it replaced it. */
static int
run(struct recovery *self)
{
    int status = checkpoint_file_read(self->dir_fd, &self->checkpoint);

    if (status == -ENOENT)
        return 0;
    if (status == -EBADMSG)
        return do_without_checkpoint(self);
    if (status < 0 || (status = check_log_is_ours(self)) < 0 ||
        (status = disk_sync_directory(self->dir_fd, ".")) < 0)
        return status;
    if (self->checkpoint.head.needs_replay && (status = recover(self)) < 0)
        return status == -EUCLEAN ? status
                                  : fail(-status, "%s needs recovery, which failed: %s", self->options->dir,
                                         error_message());
    status = log_files_remove_all(self->dir_fd);
    return status == -ENOENT ? 0 : status;
}

int
recovery_check_is_whole(int dir_fd, const char *dir)
{
    if (faccessat(dir_fd, WAL_UNFINISHED_DOWNLOAD, F_OK, 0) == 0)
        return fail(EUCLEAN, "%s holds a restore or a takeover that was not finished. Run that again", dir);
    if (faccessat(dir_fd, WAL_UNFINISHED_BACKUP, F_OK, 0) != 0)
        return 0;
    return fail(EUCLEAN, "%s is a backup that was not finished. Use another, or remove it and back up again",
                dir);
}

int
recovery_run(const struct recovery_options *options, struct wal_checkpoint *next)
{
    struct recovery self = {.options = options, .dir_fd = options->dir_fd};
    int status = recovery_check_is_whole(options->dir_fd, options->dir);

    if (status == 0)
        status = run(&self);

    if (status == 0)
        fences_remove_all(self.dir_fd);
    *next = self.checkpoint.head;
    if (status == 0 && getrandom(&next->run, sizeof next->run, GRND_NONBLOCK) != sizeof next->run)
        next->run = self.checkpoint.head.run * 31 + clock_now(); /* it has only to differ */
    survey_free(self.survey);
    free(self.checkpoint.memory);
    return status;
}

int
recovery_check_needless(int dir_fd, const char *dir, struct wal_checkpoint *next)
{
    struct checkpoint_file checkpoint;
    int status = checkpoint_file_read(dir_fd, &checkpoint);
    int lock = disk_open_directory(dir_fd, ".");
    bool is_unused = lock >= 0 && (status == -EBADMSG || checkpoint.head.needs_replay) &&
                     flock(lock, LOCK_SH | LOCK_NB) == 0;

    descriptor_close(&lock);
    free(checkpoint.memory);
    *next = checkpoint.head;
    if (!is_unused)
        return recovery_check_is_whole(dir_fd, dir);
    return fail(
        EUCLEAN,
        "the files in %s need recovery, which a private pool cannot do; run `pinpool start` there first",
        dir);
}
