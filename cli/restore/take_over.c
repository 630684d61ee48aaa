/*
 * take_over.c - start --take-over: leaves a directory as if it had published the bucket's files itself, and
 * had then been stopped. An ordinary start follows.
 *
 * Whatever can be checked is checked before the writer is fenced. A child does it all, as in
 * proc/admission.c.
 */
#include "cli/restore/restore.h"

#include "base/group.h"
#include "proc/verdict.h"
#include "remote/claim.h"
#include "remote/state.h"
#include "wal/catalog.h"
#include "wal/checkpoint_file.h"
#include "wal/disk.h"
#include "wal/plain_file.h"

#include <inttypes.h>
#include <stdlib.h>

static int
read_settings(struct download *self, const struct arguments *arguments, struct settings *settings)
{
    struct directory *directory = &self->directory;
    struct settings_origins origins;
    int status = directory_open(directory);

    if (status == 0)
        status = settings_gather(settings, &origins,
                                 &(struct settings_sources){.dir_fd = directory->fd,
                                                            .dir = directory->path,
                                                            .overrides = arguments->settings});
    if (status == 0 && remote_role_of(settings) != REMOTE_WRITER)
        return fail(EINVAL,
                    "--take-over needs remote=s3://bucket/prefix, and neither follow=on nor private=on");
    return status < 0 ? status : group_adopt(settings->group);
}

/* This also shows that the base and the log can be read. They are read again once the writer is fenced. */
static int
check_segment_size(struct download *self, const struct settings *settings)
{
    uint64_t segment_bytes = (uint64_t) settings->segment_size * settings->page_size;
    int status = moment_fetch(self, LATEST_MOMENT);

    for (const struct manifest_name *name = self->manifest.names; status == 0 && name; name = name->next)
        if (name->file->format.segment_bytes && name->file->format.segment_bytes != segment_bytes &&
            name->file->bytes > min_u64(segment_bytes, name->file->format.segment_bytes))
            status =
                fail(EINVAL, "%s was written with segment_size=%" PRIu64 "kB, and this pool needs the same",
                     name->path, name->file->format.segment_bytes >> 10);
    moment_free(self);
    return status;
}

static int
list_as_logged(const struct download *self)
{
    int status = catalog_make(self->directory.fd);

    for (const struct manifest_name *name = self->manifest.names; status == 0 && name; name = name->next) {
        struct wal_file file = restored(name->file)->replay.file;

        path_of_segment(file.path, name->path, 0);
        status = catalog_add(self->directory.fd, &file);
    }
    return status < 0 ? status : disk_sync_directory(self->directory.fd, WAL_DIRECTORY);
}

/* With these, the publisher need not read the files to find that the bucket has them. */
static int
take_notes(const struct download *self, struct stub **stub)
{
    int status = stub_clear_notes(stub, self->manifest.file_count);

    for (const struct manifest_file *file = self->manifest.files; status == 0 && file; file = file->next) {
        struct wal_file *described = &restored(file)->replay.file;
        struct file_facts first;
        struct plain_facts facts;

        if ((status = path_facts(self->directory.fd, described->path, &first)) < 0)
            break;
        described->identity = wal_identity_of(&first.identity);
        if ((status = plain_file_measure(self->directory.fd, described, &facts)) == 0)
            (*stub)->notes[(*stub)->seal.number++] =
                (struct stub_note){file->id, described->identity, facts.bytes, facts.changed_ns};
    }
    stub_let_time_pass();
    return status;
}

static int
fence_and_download(struct download *self, struct stub **stub)
{
    struct wal_checkpoint checkpoint;
    int dir_fd = self->directory.fd;
    int status = claim_by_force(&self->bucket, *stub, &checkpoint);

    if (status < 0)
        return status;
    if ((status = download_files(self, LATEST_MOMENT)) < 0 || (status = list_as_logged(self)) < 0 ||
        (status = checkpoint_file_write(dir_fd, &checkpoint, (struct wal_records){0})) < 0 ||
        (status = take_notes(self, stub)) < 0 || (status = stub_forget_earlier(dir_fd)) < 0 ||
        (status = stub_write(dir_fd, *stub)) < 0 || (status = download_finish(self)) < 0)
        return fail(-status,
                    "%s. The old writer has been fenced, and the bucket has no other: take over again",
                    error_message());
    progress_erase();
    print_note("took over %s: %" PRIu64 " files, as of %s", self->bucket.store->address.name,
               self->manifest.name_count, moment_format_time(self->time_ns).text);
    return 0;
}

static int
run(void *arg)
{
    const struct arguments *arguments = arg;
    struct download self = download_new(arguments->dir, true);
    struct bucket *bucket = &self.bucket;
    struct stub *stub = calloc(1, sizeof *stub);
    struct settings settings = {0};
    int status = stub ? read_settings(&self, arguments, &settings) : fail_os(ENOMEM, "cannot take over");

    if (status == 0 && (status = download_reach(&self, &settings)) == 0 &&
        (status = bucket_check_page_size(bucket, settings.page_size)) == 0 &&
        (status = store_probe(bucket->store, bucket_deadline(bucket))) == 0 &&
        (status = download_begin(&self)) == 0 && (status = check_segment_size(&self, &settings)) == 0)
        status = fence_and_download(&self, &stub);
    download_end(&self);
    free(stub);
    return status;
}

int
take_over(const struct arguments *arguments)
{
    return verdict_of_child(run, (void *) arguments, "the process that downloads the files");
}
