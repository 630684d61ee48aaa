/*
 * copying.c - reads files from disk into images: for a file whose contents are not in the log, and for a
 * base.
 *
 * Both go the same way. The disk is made to hold all commits up to the point in the log for which the image
 * is to stand. The pages are read while the file is in use. Then the log is read on until it has told of all
 * that they can have shown, and only from there on does the image count.
 */
#include "remote/publishing.h"

#include "base/descriptor.h"
#include "wal/plain_file.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    /* A follower that starts has to fetch, and hold, all since the base. */
    MOST_LOG_BYTES = 64 << 20,
    MOST_LOGS = 1024,
    MOST_TERMS = BUCKET_MOST_SPANS / 4,
    /* A base lets old objects go, so there are a few in each remote_retention. */
    BASES_IN_RETENTION = 4,
    SHORTEST_BASE_AGE_MS = 250,
    LONGEST_BASE_AGE_MS = 60 * 60 * 1000,
    /* Thin segments are rewritten once their waste is this share of what is in use. */
    WASTE_SHARE = 4
};

struct jobs {
    struct image_job *list;
    size_t count;
};

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot copy the logged files");
}

/* ---- Jobs ---- */

static int
add_job(struct jobs *jobs, const struct manifest_file *file, int (*between_leaves)(struct publisher *self))
{
    struct image_job *job = &jobs->list[jobs->count++];

    *job = (struct image_job){file->id,
                              published(file)->contents,
                              file->format,
                              file->bytes,
                              .changes = {.cut_to = NOT_CUT},
                              .between_leaves = between_leaves,
                              .image = file->image};

    int status = uses_append(&job->uses, file->uses.list, file->uses.count);

    return status < 0 ? status : uses_append(&job->old_uses, file->uses.list, file->uses.count);
}

static void
free_jobs(struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++) {
        changes_clear(&jobs->list[i].changes);
        free(jobs->list[i].uses.list);
        free(jobs->list[i].old_uses.list);
    }
    free(jobs->list);
}

/* NULL if it has gone since, or has new contents. */
static struct manifest_file *
file_of(struct publisher *self, const struct image_job *job)
{
    struct manifest_file *file = manifest_find_file(&self->manifest, job->id);

    return file && published(file)->contents == job->contents ? file : NULL;
}

/*
 * A file that is not under its name is being renamed or unlinked: by the pool, if the log then says so. Sets
 * *fd to -1 if the job is no longer wanted.
 */
static int
open_source(struct publisher *self, const struct image_job *job, struct wal_file *described, int *fd)
{
    for (const struct manifest_file *file; (file = file_of(self, job));) {
        roll_describe(published(file)->source, translate_path_of(self, file), described);
        if ((*fd = plain_file_open_if_same(self->dir_fd, described)) != -ENOENT)
            return *fd < 0 ? *fd : 0;

        uint64_t changes = roll_find_name(self->roll, described->path)->changes;
        int status = pump_until_settled(self);
        struct rolled_name *name = roll_find_name(self->roll, described->path);

        if (status == 0 && name && name->changes == changes) {
            member_log(self->member, "%s was removed from outside the pool, and leaves the bucket",
                       name->path);
            name->fate = ROLL_UNLOGGED;
            status = translate_name(self, name->path);
        }
        if (status < 0)
            return status;
    }
    *fd = -1;
    return 0;
}

static int
run_job(struct publisher *self, struct image_job *job)
{
    struct wal_file described;
    struct plain_facts facts = {0};
    int fd = -1;
    int status = image_is_due(job) ? open_source(self, job, &described, &fd) : 0;

    if (status < 0 || fd < 0)
        return status;

    int second = dup(fd);

    status =
        second < 0 ? fail_errno("cannot read %s", described.path) : image_make(self, job, &described, second);
    if (status == 0)
        status = plain_file_measure_open(self->dir_fd, &described, fd, &facts);
    close(fd);
    job->has_read = true;
    job->changed_ns = facts.changed_ns;
    return status;
}

/* The log says nothing of what is done to a file while it is not bound. Its ctime does. */
static int
check_job(struct publisher *self, const struct image_job *job)
{
    const struct manifest_file *file = file_of(self, job);
    struct rolled_file *source = file ? published(file)->source : NULL;

    if (!source || !job->has_read || source->is_bound || job->changed_ns <= source->changed_ns)
        return 0;
    roll_end_history(source);
    return translate_file(self, source);
}

static int
run_jobs(struct publisher *self, const struct jobs *jobs, uint64_t unwritten_epoch)
{
    int status = unwritten_epoch ? pump_until_written(self, unwritten_epoch) : 0;

    for (size_t i = 0; status == 0 && i < jobs->count; i++)
        status = run_job(self, &jobs->list[i]);
    if (status == 0 && (status = image_send_all(self)) == 0)
        status = pump_until_settled(self);
    for (size_t i = 0; status == 0 && i < jobs->count; i++) {
        image_finish(self, &jobs->list[i]);
        status = check_job(self, &jobs->list[i]);
    }
    return status;
}

/* ---- Files whose contents are not in the log ---- */

static int
serve_round(struct publisher *self)
{
    struct jobs jobs = {calloc(self->awaited_images, sizeof *jobs.list), 0};
    uint64_t unwritten_epoch = 0;
    int status = jobs.list ? 0 : fail_for_memory();

    for (const struct manifest_file *file = self->manifest.files; status == 0 && file; file = file->next) {
        if (!published(file)->awaits_image)
            continue;
        status = add_job(&jobs, file, pump);
        jobs.list[jobs.count - 1].reads_all = true;
        jobs.list[jobs.count - 1].bytes = file->image_bytes;
        unwritten_epoch = max_u64(unwritten_epoch, published(file)->unwritten_epoch);
    }
    if (status == 0)
        status = run_jobs(self, &jobs, unwritten_epoch);
    for (size_t i = 0; status == 0 && i < jobs.count; i++)
        if (file_of(self, &jobs.list[i]))
            status = translate_image(self, jobs.list[i].id, &jobs.list[i].image, &jobs.list[i].uses);
    free_jobs(&jobs);
    return status;
}

int
copying_serve_images(struct publisher *self)
{
    int status = 0;

    while (status == 0 && self->awaited_images > 0)
        status = serve_round(self);
    if (!self->is_making_base)
        self->packer.sent.count = 0;
    return status < 0 ? status : translate_moment(self);
}

/* ---- Bases ---- */

/* Only new log objects bring one on, so an idle pool writes nothing. */
bool
copying_wants_base(struct publisher *self)
{
    const struct bucket_head *head = &self->bucket.head;
    uint64_t age_ms = member_setting(self->member, remote_retention) / BASES_IN_RETENTION;

    if (head->last_log == self->weighed_log || head->first_log != self->outbox.next.first_log)
        return false;
    self->weighed_log = head->last_log;
    age_ms = min_u64(max_u64(age_ms, SHORTEST_BASE_AGE_MS), LONGEST_BASE_AGE_MS);
    return self->log_bytes >= MOST_LOG_BYTES || head->last_log - head->whole_log >= MOST_LOGS ||
           (head->span_count > MOST_TERMS &&
            head->spans[head->span_count - MOST_TERMS].first_log > head->first_log) ||
           (self->base_is_stale && head->time_ns >= head->whole_ns + age_ms * NS_PER_MS);
}

/* Those that are less than half in use, if they waste enough to be worth a walk through the trees. */
static int
find_thin(const struct manifest *manifest, struct bucket_uses *thin)
{
    uint64_t used = 0;
    uint64_t wasted = 0;
    size_t count = 0;
    int status = manifest_sum_uses(manifest, thin);

    for (size_t i = 0; status == 0 && i < thin->count; i++) {
        struct bucket_use use = thin->list[i];

        used += use.used_bytes;
        if (use.used_bytes < use.segment_bytes / 2) {
            wasted += use.segment_bytes - use.used_bytes;
            thin->list[count++] = use;
        }
    }
    thin->count = wasted > used / WASTE_SHARE ? count : 0;
    return status;
}

/* An object that grows. */
struct draft {
    char *bytes;
    size_t used, capacity;
};

static int
draft_put(void *draft, struct bucket_record record, const void *payload)
{
    struct draft *self = draft;
    size_t needed = self->used + bucket_record_bytes(record.length);

    if (needed > BUCKET_LARGEST_BASE)
        return fail(EFBIG, "the list of the logged files is larger than a bucket's limit of %dMB",
                    BUCKET_LARGEST_BASE >> 20);
    if (needed > self->capacity) {
        char *grown = realloc(self->bytes, 2 * needed);

        if (!grown)
            return fail_for_memory();
        self->bytes = grown;
        self->capacity = 2 * needed;
    }
    bucket_put_record(self->bytes + self->used, record, payload);
    self->used = needed;
    return 0;
}

struct base {
    uint64_t id, first_log;
    uint64_t unwritten_epoch;
    struct draft draft;
    struct bucket_uses thin;
    struct jobs jobs;
};

/* Publishing stands still while a file lacks its image, so that comes first. A stop does not wait for a base.
 */
static int
between_leaves_of_base(struct publisher *self)
{
    if (word_load(&self->state->finishing_since))
        return fail(ECANCELED, "the pool is stopping");
    return copying_serve_images(self);
}

/* Notes the files and their names as they are at this moment. */
static int
begin_base(struct publisher *self, struct base *base)
{
    struct bucket_base *object = calloc(1, sizeof *object);

    base->draft = (struct draft){(char *) object, sizeof *object, sizeof *object};
    base->jobs.list = calloc(self->manifest.file_count + 1, sizeof *base->jobs.list);

    int status = object && base->jobs.list ? outbox_seal(&self->outbox) : fail_for_memory();

    base->first_log = self->outbox.next_log;
    if (status == 0 && (status = translate_new_id(self, &base->id)) == 0)
        status = find_thin(&self->manifest, &base->thin);
    for (struct manifest_file *file = self->manifest.files; status == 0 && file; file = file->next) {
        struct image_job *job = &base->jobs.list[base->jobs.count];

        if ((status = add_job(&base->jobs, file, between_leaves_of_base)) == 0)
            status = draft_put(
                &base->draft, (struct bucket_record){BUCKET_FILE, sizeof file->format, file->id, file->bytes},
                &file->format);
        job->thin = &base->thin;
        job->changes = published(file)->changes;
        published(file)->changes = (struct changes){.cut_to = NOT_CUT};
        if (image_is_due(job) && published(file)->source->is_bound)
            base->unwritten_epoch = self->epoch;
    }
    for (const struct manifest_name *name = self->manifest.names; status == 0 && name; name = name->next)
        status = draft_put(
            &base->draft,
            (struct bucket_record){BUCKET_NAME, (uint32_t) strlen(name->path) + 1, name->file->id, 0},
            name->path);
    self->log_bytes = 0;
    self->base_is_stale = false;
    return status;
}

/*
 * A file with new contents has had its new image by now, which may share pages with the one from before the
 * base. The base lists those segments for it, so that they are kept (R3). Its pages there no longer matter.
 */
static int
put_images(struct publisher *self, struct base *base)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < base->jobs.count; i++) {
        struct image_job *job = &base->jobs.list[i];
        struct manifest_file *file = file_of(self, job);

        if (file) {
            struct bucket_uses old = file->uses;

            file->image = job->image;
            file->uses = job->uses;
            job->uses = old;
        }
        status = translate_put_image(draft_put, &base->draft, job->id,
                                     file ? &file->image : &(struct bucket_image){0},
                                     file ? &file->uses : &job->old_uses);
    }
    return status;
}

static int
publish_base(struct publisher *self, struct base *base)
{
    struct bucket_base *object = (struct bucket_base *) base->draft.bytes;
    struct bucket_head *next = &self->outbox.next;
    struct store_request request = {STORE_PUT, .body = object, .length = base->draft.used,
                                    .deadline = NO_DEADLINE};
    int status = pump_until_published(self);

    *object = (struct bucket_base){
        {.history = next->seal.history, .number = base->id, .term = next->seal.term}, self->bucket.head};
    bucket_seal(&object->seal, base->draft.used, BUCKET_BASE_MAGIC);
    bucket_key(request.key, BUCKET_BASE_FOLDER, base->id);
    if (status < 0 || (status = store_do(self->bucket.store, &request)) < 0)
        return status;
    next->base = base->id;
    next->first_log = base->first_log;
    next->whole_log = object->previous.last_log;
    next->whole_ns = object->previous.time_ns;
    self->sweep_at = min_u64(self->sweep_at, clock_after_ms(member_setting(self->member, remote_retention)));
    return pump_until_published(self);
}

int
copying_make_base(struct publisher *self)
{
    struct base base = {0};
    int status = begin_base(self, &base);

    self->is_making_base = true;
    if (status == 0 && (status = run_jobs(self, &base.jobs, base.unwritten_epoch)) == 0 &&
        (status = copying_serve_images(self)) == 0 && (status = put_images(self, &base)) == 0)
        status = publish_base(self, &base);
    self->is_making_base = false;
    self->packer.sent.count = 0;
    free_jobs(&base.jobs);
    free(base.thin.list);
    free(base.draft.bytes);
    return status;
}
