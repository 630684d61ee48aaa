/* wal.c - wal: lists the write-ahead log, or salvages a directory that recovery refuses. */
#include "cli/cli.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "proc/directory.h"
#include "storage/storage.h"
#include "wal/checkpoint_file.h"
#include "wal/disk.h"
#include "wal/reader.h"
#include "wal/recovery.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    WAL_OPTION_FRAMES,
    WAL_OPTION_FROM,
    WAL_OPTION_SALVAGE
};

enum {
    SALVAGE_MEMORY = 128 << 20
};

/* Nothing is gathered before it is printed: a log may hold a hundred million records. */
struct log_listing {
    int dir_fd;
    bool json, shows_records;
    uint64_t first_epoch; /* that is shown */
    uint64_t frames;      /* shown so far */
    char **names;         /* by number */
};

/* ---- Fields: `key=value` in text, and members in JSON ---- */

static void
open_row(const struct log_listing *self, const char *kind, bool is_first)
{
    if (self->json)
        printf("%s\n    {\"kind\": \"%s\"", is_first ? "" : ",", kind);
    else
        printf("  %-8s", kind);
}

static void
number_field(const struct log_listing *self, const char *key, uint64_t value)
{
    printf(self->json ? ", \"%s\": %" PRIu64 : " %s=%" PRIu64, key, value);
}

static void
text_field(const struct log_listing *self, const char *key, const char *text)
{
    printf(self->json ? ", \"%s\": " : " %s=", key);
    if (self->json) {
        json_t *string = text ? text_to_json(text) : NULL;

        print_json_value(string ? string : json_null());
        json_decref(string);
    } else {
        print_text(text ? text : "-");
    }
}

/* ---- Records ---- */

static void
print_record(const struct log_listing *self, const struct wal_entry *entry, bool is_first)
{
    const struct wal_record *record = &entry->record;
    bool is_binding = record->kind == WAL_BIND || record->kind == WAL_UNBIND;
    bool is_of_names = record->kind == WAL_RENAME || record->kind == WAL_UNLINK;

    open_row(self, wal_kind_name(record->kind), is_first);
    if (wal_kind_has_intent(record->kind) || record->kind == WAL_UNBIND)
        text_field(self, "stage", wal_stage_name(record->stage));
    number_field(self, is_of_names || record->kind == WAL_COMMIT ? "slot" : "number", record->number);
    if (record->kind == WAL_WRITE) {
        number_field(self, "offset", record->value);
        number_field(self, "length", record->length);
    }
    if (record->kind == WAL_GROW || record->kind == WAL_TRUNCATE || record->kind == WAL_BIND)
        number_field(self, "file_bytes", record->value);
    if (record->kind == WAL_BIND) {
        number_field(self, "segment_bytes", entry->file->segment_bytes);
        number_field(self, "checksum", entry->file->has_checksums != 0);
    }
    if (record->kind != WAL_COMMIT)
        text_field(self, "file",
                   is_binding    ? entry->file->path
                   : is_of_names ? entry->names->paths
                                 : self->names[record->number]);
    if (record->kind == WAL_RENAME)
        text_field(self, "to", wal_second_path(entry->names));
    putchar(self->json ? '}' : '\n');
}

/* Short of memory, a file goes without its name. */
static void
set_name(struct log_listing *self, uint32_t number, const char *path)
{
    free(self->names[number]);
    self->names[number] = path ? strdup(path) : NULL;
}

static void
follow_names(struct log_listing *self, const struct wal_entry *entry)
{
    const struct wal_record *record = &entry->record;

    if (record->kind == WAL_BIND || record->kind == WAL_UNBIND)
        set_name(self, record->number, record->kind == WAL_BIND ? entry->file->path : NULL);
    if (record->kind == WAL_RENAME && record->stage == WAL_DONE &&
        entry->names->subject.part == WAL_BOUND_PART)
        set_name(self, entry->names->subject.number, wal_second_path(entry->names));
}

static int
list_records(struct log_listing *self, struct wal_records records, bool shows)
{
    struct wal_entry entry;
    int status;

    for (bool is_first = true; (status = wal_next_record(&records, &entry)) > 0; is_first = false) {
        if (shows)
            print_record(self, &entry, is_first);
        follow_names(self, &entry);
    }
    return status;
}

/* ---- Frames ---- */

static uint64_t
count_commits(struct wal_records records)
{
    struct wal_entry entry;
    uint64_t commits = 0;

    while (wal_next_record(&records, &entry) > 0)
        commits += entry.record.kind == WAL_COMMIT;
    return commits;
}

static void
print_frame(const struct log_listing *self, const struct wal_frame *frame)
{
    time_t seconds = (time_t) (frame->time_ns / NS_PER_S);
    struct tm calendar;
    char date[32];
    char time[48];

    (void) strftime(date, sizeof date, "%FT%T", gmtime_r(&seconds, &calendar));
    (void) snprintf(time, sizeof time, "%s.%06" PRIu64 "Z", date, frame->time_ns % NS_PER_S / NS_PER_US);
    if (self->json)
        printf("%s\n  {\"epoch\": %" PRIu64, self->frames ? "," : "", frame->epoch);
    else
        printf("frame epoch=%" PRIu64, frame->epoch);
    number_field(self, "position", frame->position);
    number_field(self, "bytes", frame->end - frame->position);
    number_field(self, "commits", count_commits(frame->records));
    text_field(self, "time", time);
    (void) fputs(!self->json ? "\n" : self->shows_records ? ", \"records\": [" : "", stdout);
}

static int
list_frame(struct log_listing *self, const struct wal_frame *frame)
{
    if (frame->epoch < self->first_epoch)
        return list_records(self, frame->records, false);
    print_frame(self, frame);
    self->frames++;

    int status = list_records(self, frame->records, self->shows_records);

    if (self->json)
        (void) fputs(self->shows_records ? "]}" : "}", stdout);
    return status;
}

/* ---- The whole ---- */

/* A pool holds its directory's lock from before its recovery until its last worker has gone. */
static bool
is_in_use(const struct log_listing *self)
{
    if (flock(self->dir_fd, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(self->dir_fd, LOCK_UN);
    return false;
}

struct ending {
    const char *reason, *message;
    bool is_failure;
};

static struct ending
list_frames(struct log_listing *self, struct wal_reader *reader, bool was_running)
{
    struct wal_frame frame;
    int status;

    while ((status = wal_reader_next(reader, &frame)) > 0 && (status = list_frame(self, &frame)) == 0 &&
           !ferror(stdout))
        continue;
    if (was_running || is_in_use(self)) {
        struct checkpoint_file latest;
        struct first_error error = {0};

        first_error_note(&error, status);
        checkpoint_file_read(self->dir_fd, &latest);
        free(latest.memory);
        if (latest.head.epoch > reader->epoch)
            return (struct ending){
                "overtaken", "the pool has checkpointed past this point, and no longer keeps what follows",
                false};
        if ((status = first_error_raise(&error)) == 0)
            return (struct ending){"running", "the pool has written no more so far", false};
    }
    if (status < 0 || (status = wal_reader_check_end(reader)) < 0)
        return (struct ending){status == -ENOENT    ? "missing"
                               : status == -EXDEV   ? "foreign"
                               : status == -EBADMSG ? "damaged"
                                                    : "unreadable",
                               error_message(), true};
    if (reader->found_part)
        return (struct ending){"torn", "its last frame is torn, as a crash leaves one that was being written",
                               false};
    return (struct ending){"complete", "no more was written", false};
}

static int
print_ending(const struct log_listing *self, const struct wal_reader *reader, struct ending ending)
{
    if (self->json) {
        printf("],\n \"end\": {\"epoch\": %" PRIu64, reader->epoch);
        number_field(self, "position", reader->position);
        text_field(self, "reason", ending.reason);
        text_field(self, "message", ending.message);
        puts("}}");
    } else {
        printf("the log ends at position %" PRIu64 ", before epoch %" PRIu64 ": ", reader->position,
               reader->epoch);
        print_text(ending.message);
        putchar('\n');
    }
    (void) fflush(stdout);
    return ending.is_failure ? print_failure("the log cannot be read to its end: %s", ending.message)
                             : EXIT_OK;
}

static int
list_log(struct log_listing *self, const struct checkpoint_file *checkpoint, bool exists)
{
    const struct wal_checkpoint *head = &checkpoint->head;
    struct wal_reader reader = wal_reader_begin(self->dir_fd, head);
    bool runs = is_in_use(self);
    const char *state = runs ? "running" : head->needs_replay ? "crashed" : "stopped";
    struct ending ending = {"empty", exists ? "there is nothing to replay" : "no file has been logged here",
                            false};

    printf(self->json ? "{\"state\": \"%s\",\n \"checkpoint\": {\"epoch\": %" PRIu64
                      : "state: %s\ncheckpoint epoch=%" PRIu64,
           state, head->epoch);
    number_field(self, "position", head->position);
    (void) fputs(self->json ? ", \"records\": [" : "\n", stdout);

    int status = list_records(self, checkpoint->bindings, self->shows_records);

    if (self->json)
        (void) fputs("]},\n \"frames\": [", stdout);
    if (status < 0)
        ending = (struct ending){"damaged", error_message(), true};
    else if (head->needs_replay)
        ending = list_frames(self, &reader, runs);

    int code = print_ending(self, &reader, ending);

    wal_reader_end(&reader);
    return code;
}

static int
list(const struct arguments *arguments)
{
    struct log_listing self = {.json = arguments->json,
                               .shows_records = !arguments->options[WAL_OPTION_FRAMES]};
    struct checkpoint_file checkpoint = {0};

    if (!arguments_number(arguments, WAL_OPTION_FROM, 0, UINT64_MAX, &self.first_epoch))
        return EXIT_MISUSE;
    if (!(self.names = calloc(MOST_FILES, sizeof *self.names)))
        return print_failure("out of memory");
    self.dir_fd = disk_open_directory(AT_FDCWD, arguments->dir);

    int status = self.dir_fd < 0 ? self.dir_fd : checkpoint_file_read(self.dir_fd, &checkpoint);
    int code = self.dir_fd < 0 || (status < 0 && status != -ENOENT)
                   ? print_pool_failure()
                   : list_log(&self, &checkpoint, status == 0);

    for (uint32_t number = 0; number < MOST_FILES; number++)
        free(self.names[number]);
    free(self.names);
    free(checkpoint.memory);
    descriptor_close(&self.dir_fd);
    return code;
}

/* ---- Salvage ---- */

/* The new checkpoint file would be ours, and the pool's user could not read it. */
static int
check_is_owner(const struct directory *directory)
{
    struct stat status;

    if (fstatat(directory->fd, WAL_CHECKPOINT_NAME, &status, 0) != 0 || status.st_uid == geteuid())
        return 0;
    return fail(EPERM, "the log in %s belongs to user %u; salvage it as that user", directory->path,
                status.st_uid);
}

static int
salvage(const char *dir)
{
    struct directory directory = {.path = dir, .lock_fd = -1};
    struct member logger = {.log_fd = -1, .log_to_stderr = true};
    struct wal_checkpoint next;

    directory.fd = logger.log_dir_fd = disk_open_directory(AT_FDCWD, dir);

    int status = directory.fd < 0 ? directory.fd : directory_lock(&directory);

    if (status == 0 && (status = check_is_owner(&directory)) == 0) {
        logger.log_fd = openat(directory.fd, LOG_NAME, LOG_OPEN_FLAGS);
        status = recovery_run(
            &(struct recovery_options){directory.fd, dir, &logger, SALVAGE_MEMORY, .salvages = true}, &next);
    }
    descriptor_close(&logger.log_fd);
    descriptor_close(&directory.lock_fd);
    descriptor_close(&directory.fd);
    if (status < 0)
        return print_pool_failure();
    print_text(dir);
    puts(" has nothing left to replay, and a pool can start there");
    return EXIT_OK;
}

static int
wal(const struct arguments *arguments)
{
    if (!arguments->options[WAL_OPTION_SALVAGE])
        return list(arguments);
    if (arguments->json || arguments->options[WAL_OPTION_FRAMES] || arguments->options[WAL_OPTION_FROM])
        return print_misuse(arguments->command, "--salvage lists nothing, and takes no option but -D");
    return salvage(arguments->dir);
}

const struct command wal_command = {
    .name = "wal",
    .summary = "list the write-ahead log, or salvage a damaged one",
    .details = "Lists the frames and records since the last checkpoint, whether the pool runs,\n"
               "has crashed or is stopped, and says where and why the log ends.\n"
               "--salvage is for a directory that \"pinpool start\" refuses to recover. It replays\n"
               "what it can, names what it gives up, and discards the log. Commits are lost by\n"
               "that, so copy the directory first.",
    .example = "pinpool wal -D data --frames",
    .takes = TAKES_JSON,
    .options = {[WAL_OPTION_FRAMES] = {"frames", NULL, "leave the records out", 0},
                [WAL_OPTION_FROM] = {"from", "EPOCH", "leave out the frames before that epoch, or mark", 0},
                [WAL_OPTION_SALVAGE] = {"salvage", NULL, "recover what can be, and lose the rest", 0}},
    .run = wal,
};
