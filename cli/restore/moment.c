/*
 * moment.c - finds a moment in a bucket's history, and fetches the records that lead up to it.
 *
 * Which moment is the last before some time shows only once the next has been seen. And a log can be any
 * length. So the records are spooled to disk, and applied from there.
 */
#include "cli/restore/restore.h"

#include "base/descriptor.h"
#include "wal/disk.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* No name from a bucket begins like this. */
#define SPOOL_NAME "pinpool.unfinished-records"

enum {
    PAST_THE_MOMENT = 1
};

struct spool {
    struct download *download;
    uint64_t at_ns;
    int fd;
    uint64_t bytes;
    uint64_t whole_bytes; /* up to the end of the last moment that is not too late */
    uint64_t next_ns;     /* the time of the one after that */
};

/* ---- Times ---- */

struct time_text
moment_format_time(uint64_t ns)
{
    struct time_text time;
    struct tm parts;
    size_t length =
        strftime(time.text, sizeof time.text, "%FT%T", gmtime_r(&(time_t){(time_t) (ns / NS_PER_S)}, &parts));

    (void) snprintf(time.text + length, sizeof time.text - length, ".%09" PRIu64 "Z", ns % NS_PER_S);
    return time;
}

static const char *
parse_fraction(const char *text, uint64_t *ns)
{
    *ns = 0;
    if ((*text != '.' && *text != ',') || !isdigit((unsigned char) text[1]))
        return text;
    for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char) *++text); unit /= 10)
        *ns += (uint64_t) (*text - '0') * unit;
    return text;
}

/* Returns a negative number if it is no date. */
static time_t
parse_date(const char *text, uint64_t *fraction_ns)
{
    struct tm parts = {.tm_isdst = -1};
    struct tm zone = {0};
    const char *rest = strptime(text, "%F", &parts);

    if (rest && (*rest == 'T' || *rest == ' ') && (rest = strptime(rest + 1, "%R", &parts)) && *rest == ':' &&
        (rest = strptime(rest + 1, "%S", &parts)))
        rest = parse_fraction(rest, fraction_ns);

    struct tm checked = parts;

    if (!rest || timegm(&checked) < 0 || checked.tm_mday != parts.tm_mday)
        return -1;
    if (!*rest)
        return mktime(&parts);
    rest = strcmp(rest, " UTC") == 0 ? "" : strptime(rest, " %z", &zone);
    return rest && !*rest ? timegm(&parts) - zone.tm_gmtoff : -1;
}

bool
moment_parse_time(const char *text, uint64_t *ns)
{
    time_t seconds;
    char *end;

    *ns = 0;
    if (*text == '@' && isdigit((unsigned char) text[1])) {
        seconds = strtol(text + 1, &end, 10);
        if (*parse_fraction(end, ns))
            return false;
    } else {
        seconds = parse_date(text, ns);
    }
    if (seconds < 0 || (uint64_t) seconds >= UINT64_MAX / NS_PER_S)
        return false;
    *ns += (uint64_t) seconds * NS_PER_S;
    return true;
}

/* ---- Fetching ---- */

static int
spool_add(struct spool *self, struct bucket_records records)
{
    size_t length = (size_t) (records.end - records.at);

    self->bytes += length;
    return disk_write(self->fd, records.at, length, self->bytes - length, "the downloaded log");
}

static int
spool_base(void *spool, uint64_t id, struct bucket_records records)
{
    struct spool *self = spool;
    int status = spool_add(self, records);

    (void) id;
    self->whole_bytes = self->bytes;
    return status;
}

static int
spool_log(void *spool, uint64_t number, struct bucket_records records)
{
    struct spool *self = spool;
    struct download *download = self->download;
    struct bucket_entry entry;
    int status = spool_add(self, records);

    (void) number;
    while (status == 0 && (status = bucket_next_record(&records, &entry)) > 0) {
        status = 0;
        if (entry.record.kind != BUCKET_MOMENT)
            continue;
        self->next_ns = entry.record.file;
        if (self->next_ns > self->at_ns)
            return PAST_THE_MOMENT;
        self->whole_bytes = self->bytes - (uint64_t) (records.end - records.at);
        download->time_ns = self->next_ns;
    }
    return status;
}

static int
fail_too_early(const struct download *self, uint64_t earliest_ns, const char *cause)
{
    return fail(ERANGE, "%s does not go back that far (%s). It has the moments from %s on",
                self->bucket.store->address.name, cause, moment_format_time(earliest_ns).text);
}

/* The chain of bases ends where the older ones have been deleted, which looks like any missing object. */
static int
spool_moment(struct spool *self)
{
    struct download *download = self->download;
    const struct bucket *bucket = &download->bucket;
    struct bucket_head head = bucket->head;
    uint64_t earliest_ns = 0;
    int status = 0;

    while (status == 0 && head.base && head.whole_ns > self->at_ns) {
        uint64_t whole_ns = head.whole_ns;

        if ((status = bucket_read_previous(bucket, &head, &head)) == 0)
            earliest_ns = whole_ns;
    }
    download->time_ns = head.whole_ns;
    if (status == 0 && (status = bucket_visit_base(bucket, &head, spool_base, self)) == 0)
        status = bucket_read_logs(bucket, &head, head.first_log, head.last_log, spool_log, self);
    if (status == -EBADMSG && earliest_ns)
        return fail_too_early(download, earliest_ns, error_message());
    if (status >= 0 && (download->time_ns == 0 || download->time_ns > self->at_ns))
        return fail_too_early(download, download->time_ns ? download->time_ns : self->next_ns,
                              "that is before its first moment");
    return status < 0 ? status : 0;
}

/* ---- Applying ---- */

static void
forget(void *unused, struct manifest_file *file)
{
    (void) unused;
    free(file->own);
}

static int
apply(struct manifest *manifest, const struct bucket_entry *entry)
{
    const struct bucket_record *record = &entry->record;
    struct manifest_file *file;
    int status = manifest_apply(manifest, entry, &file);

    if (status < 0 || !file)
        return status;
    if (!file->own && !(file->own = calloc(1, sizeof(struct restored_file))))
        return fail_os(ENOMEM, "cannot list the bucket's files");

    struct restored_file *own = restored(file);

    if (record->kind == BUCKET_FILE)
        *own = (struct restored_file){.begun_at = entry->bytes};
    own->longest =
        max_u64(own->longest, record->kind == BUCKET_WRITE ? record->value + record->length : file->bytes);
    return 0;
}

static int
check_files(const struct manifest *manifest)
{
    for (const struct manifest_file *file = manifest->files; file; file = file->next)
        if (file->lacks_image || !file->names)
            return fail(EBADMSG, "the bucket's records have a file without its %s",
                        file->names ? "image" : "name");
    return 0;
}

static int
apply_spool(struct download *self, const struct spool *spool)
{
    const char *bytes = mmap(NULL, spool->whole_bytes, PROT_READ, MAP_SHARED, spool->fd, 0);
    struct bucket_entry entry;
    int status;

    if (bytes == MAP_FAILED)
        return fail_errno("cannot read the downloaded log");

    struct bucket_records records = self->records =
        (struct bucket_records){bytes, bytes + spool->whole_bytes};

    while ((status = bucket_next_record(&records, &entry)) > 0 &&
           (status = apply(&self->manifest, &entry)) == 0)
        continue;
    return status < 0 ? status : check_files(&self->manifest);
}

int
moment_fetch(struct download *self, uint64_t at_ns)
{
    struct spool spool = {
        self, at_ns, .fd = openat(self->work_fd, SPOOL_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR)};
    int status = spool.fd < 0 || unlinkat(self->work_fd, SPOOL_NAME, 0) != 0
                     ? fail_errno("cannot write in %s", self->directory.path)
                     : spool_moment(&spool);

    self->manifest.forget = forget;
    if (status == 0 && spool.whole_bytes > 0)
        status = apply_spool(self, &spool);
    descriptor_close(&spool.fd);
    return status;
}

void
moment_free(struct download *self)
{
    manifest_clear(&self->manifest);
    if (self->records.at)
        munmap((void *) self->records.at, (size_t) (self->records.end - self->records.at));
    self->records = (struct bucket_records){0};
}
