/*
 * translate.c - turns the write-ahead log's records into the bucket's.
 *
 * The log knows files by numbers that are used again, and has intents. The roll makes sense of that, and
 * after each record about a name we say whatever makes the manifest agree with the roll.
 */
#include "remote/publishing.h"

#include "wal/plain_file.h"

#include <search.h>
#include <stdlib.h>

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot keep track of the published files");
}

/* ---- What has changed since a file's image ---- */

void
changes_clear(struct changes *changes)
{
    tdestroy(changes->leaves, free);
    *changes = (struct changes){.cut_to = NOT_CUT};
}

static int
note_written(struct changes *changes, uint64_t block)
{
    uint64_t first = block / BUCKET_NODE_REFS * BUCKET_NODE_REFS;
    struct written_leaf *leaf = changes->last_written;

    if (!leaf || leaf->first_block != first) {
        struct written_leaf **found = tfind(&first, &changes->leaves, bucket_compare_numbers);

        if ((leaf = found ? *found : calloc(1, sizeof *leaf)))
            leaf->first_block = first;
        if (!leaf || (!found && !tsearch(leaf, &changes->leaves, bucket_compare_numbers))) {
            free(leaf);
            return fail_for_memory();
        }
        changes->leaf_count += !found;
        changes->last_written = leaf;
    }
    leaf->bits[(block - first) / 64] |= UINT64_C(1) << block % 64;
    return 0;
}

static void
set_awaits_image(struct publisher *self, struct published_file *own, bool awaits_image)
{
    self->awaited_images = self->awaited_images - own->awaits_image + awaits_image;
    own->awaits_image = awaits_image;
}

void
translate_forget(void *publisher, struct manifest_file *file)
{
    struct published_file *own = published(file);

    if (!own)
        return;
    set_awaits_image(publisher, own, false);
    changes_clear(&own->changes);
    free(own->path);
    free(own);
}

static int
track(struct publisher *self, const struct bucket_entry *entry)
{
    const struct bucket_record *record = &entry->record;
    struct manifest_file *file;
    int status = manifest_apply(&self->manifest, entry, &file);

    self->log_bytes += bucket_record_bytes(record->length);
    self->base_is_stale |= record->kind != BUCKET_MOMENT;
    if (status < 0 || !file)
        return status;
    if (!file->own && !(file->own = calloc(1, sizeof(struct published_file))))
        return fail_for_memory();

    struct published_file *own = published(file);
    uint32_t page_bytes = file->format.page_bytes;

    switch (record->kind) {
    case BUCKET_FILE:
        own->contents++;
        changes_clear(&own->changes);
        return 0;
    case BUCKET_TRUNCATE:
        own->changes.cut_to = min_u64(own->changes.cut_to, record->value);
        return record->value % page_bytes ? note_written(&own->changes, record->value / page_bytes) : 0;
    case BUCKET_WRITE:
        return note_written(&own->changes, record->value / page_bytes);
    case BUCKET_NAME:
        free(own->path);
        return (own->path = strdup(entry->path)) ? 0 : fail_for_memory();
    default:
        return 0;
    }
}

int
translate_recall(struct publisher *self, struct bucket_records records)
{
    struct bucket_entry entry;
    int status;

    while ((status = bucket_next_record(&records, &entry)) > 0 && (status = track(self, &entry)) == 0)
        continue;
    return status;
}

const char *
translate_path_of(const struct publisher *self, const struct manifest_file *file)
{
    const struct manifest_name *name = manifest_find_name(&self->manifest, published(file)->path);

    if (!name || name->file != file)
        for (name = self->manifest.names; name->file != file;)
            name = name->next;
    return name->path;
}

/* ---- Saying things ---- */

static int
say(void *publisher, struct bucket_record record, const void *payload)
{
    struct publisher *self = publisher;
    int status = outbox_put(&self->outbox, record, payload);

    self->owes_moment = record.kind != BUCKET_MOMENT;
    return status < 0 ? status : track(self, &(struct bucket_entry){record, .bytes = payload});
}

static int
say_name(struct publisher *self, enum bucket_kind kind, uint64_t id, const char *path)
{
    return say(self, (struct bucket_record){kind, (uint32_t) strlen(path) + 1, id, 0}, path);
}

int
translate_moment(struct publisher *self)
{
    if (!self->owes_moment || self->awaited_images > 0)
        return 0;
    return say(self,
               (struct bucket_record){BUCKET_MOMENT, 0, max_u64(self->epoch_ns, self->manifest.time_ns),
                                      self->epoch},
               NULL);
}

int
translate_put_image(record_put_fn *put, void *arg, uint64_t id, const struct bucket_image *image,
                    const struct bucket_uses *uses)
{
    size_t most = BUCKET_LARGEST_PAYLOAD / sizeof *uses->list;
    int status =
        put(arg, (struct bucket_record){BUCKET_IMAGE, sizeof image->root, id, image->depth}, &image->root);

    for (size_t done = 0; status == 0 && done < uses->count; done += most) {
        size_t length = min_u64(most, uses->count - done) * sizeof *uses->list;

        status = put(arg, (struct bucket_record){BUCKET_USES, (uint32_t) length, id, 0}, uses->list + done);
    }
    return status;
}

int
translate_image(struct publisher *self, uint64_t id, const struct bucket_image *image,
                const struct bucket_uses *uses)
{
    set_awaits_image(self, published(manifest_find_file(&self->manifest, id)), false);
    return translate_put_image(say, self, id, image, uses);
}

int
translate_new_id(struct publisher *self, uint64_t *id)
{
    if (self->ids == UINT32_MAX)
        return fail(EOVERFLOW, "this term has no IDs left");
    *id = bucket_id(self->bucket.head.seal.term, ++self->ids);
    return 0;
}

/* ---- Files and names ---- */

/* A rolled_file's `copy` is its ID. */
static struct manifest_file *
file_for(struct publisher *self, const struct rolled_file *source)
{
    return source && source->copy ? manifest_find_file(&self->manifest, *(uint64_t *) source->copy) : NULL;
}

static int
match(struct manifest_file *file, struct rolled_file *source)
{
    if (!source->copy && !(source->copy = malloc(sizeof file->id)))
        return fail_for_memory();
    *(uint64_t *) source->copy = file->id;
    published(file)->source = source;
    published(file)->history = source->history;
    return 0;
}

/* If it cannot be measured now, it will seem to have changed once it has been read, and is measured again. */
static void
keep(const struct publisher *self, struct rolled_file *source, const char *path)
{
    struct plain_facts facts = {0};
    struct wal_file described;

    if (source->is_kept)
        return;
    roll_describe(source, path, &described);
    if (!source->was_bound)
        (void) plain_file_measure(self->dir_fd, &described, &facts);
    roll_keep(source, facts.bytes, facts.changed_ns);
}

static struct bucket_format
format_of(const struct rolled_file *source)
{
    return (struct bucket_format){source->segment_bytes, source->page_bytes, source->has_checksums != 0};
}

/* `is_synced`: the source has just been bound. */
static int
say_file(struct publisher *self, uint64_t id, struct rolled_file *source, const char *path, bool is_synced)
{
    struct bucket_format format = format_of(source);

    keep(self, source, path);

    int status = say(self, (struct bucket_record){BUCKET_FILE, sizeof format, id, source->bytes}, &format);
    struct manifest_file *file = manifest_find_file(&self->manifest, id);

    if (status < 0)
        return status;
    set_awaits_image(self, published(file), source->bytes > 0 || !source->is_bound);
    published(file)->unwritten_epoch = source->is_bound && !is_synced ? self->epoch : 0;
    return match(file, source);
}

int
translate_file(struct publisher *self, struct rolled_file *source)
{
    const struct manifest_file *file = file_for(self, source);

    if (!file || published(file)->history == source->history)
        return 0;
    return say_file(self, file->id, source, translate_path_of(self, file), false);
}

/* A file that no session has matched takes the ID of the one that had its name, whose pages it may share. */
static int
level_name(struct publisher *self, const char *path, bool is_synced)
{
    const struct rolled_name *name = roll_find_name(self->roll, path);
    const struct manifest_name *known = manifest_find_name(&self->manifest, path);

    if (!name || name->fate != ROLL_LOGGED)
        return known ? say_name(self, BUCKET_UNNAME, 0, path) : 0;
    if (!bucket_path_is_sound(path)) {
        member_log(self->member, "%s is not published: the pool keeps that name for itself", path);
        return 0;
    }

    const struct manifest_file *file = file_for(self, name->file);
    uint64_t id = file ? file->id : known && !published(known->file)->source ? known->file->id : 0;
    int status = id ? 0 : translate_new_id(self, &id);

    if (status == 0 && (!file || published(file)->history != name->file->history))
        status = say_file(self, id, name->file, path, is_synced);
    return status < 0 || (known && known->file->id == id) ? status : say_name(self, BUCKET_NAME, id, path);
}

int
translate_name(struct publisher *self, const char *path)
{
    return level_name(self, path, false);
}

/* The new name comes first, or the file would be gone in between. */
static int
follow_names(struct publisher *self, const struct wal_entry *entry)
{
    const struct wal_names *names = entry->names;
    int status = entry->record.kind == WAL_RENAME ? translate_name(self, wal_second_path(names)) : 0;

    if (status < 0 || (status = translate_name(self, names->paths)) < 0)
        return status;
    return translate_file(self, roll_find_file(self->roll, names->victim.identity));
}

static int
follow_record(struct publisher *self, const struct wal_entry *entry, const struct rolled_file *changed)
{
    const struct wal_record *record = &entry->record;
    const struct manifest_file *file = file_for(self, changed);
    int status;

    if (file)
        return say(self,
                   (struct bucket_record){record->kind == WAL_WRITE  ? BUCKET_WRITE
                                          : record->kind == WAL_GROW ? BUCKET_GROW
                                                                     : BUCKET_TRUNCATE,
                                          record->length, file->id, record->value},
                   entry->bytes);
    switch (record->kind) {
    case WAL_BIND:
        return level_name(self, entry->file->path, true);
    case WAL_UNBIND:
        status = record->stage == WAL_FORGOTTEN ? translate_name(self, entry->file->path) : 0;
        return status < 0 ? status : translate_file(self, roll_find_file(self->roll, entry->file->identity));
    case WAL_RENAME:
    case WAL_UNLINK:
        return record->stage == WAL_DONE ? follow_names(self, entry) : 0;
    default:
        return 0;
    }
}

int
translate_frame(struct publisher *self, struct wal_frame *frame)
{
    struct wal_entry entry;
    struct rolled_file *changed;
    int status;

    self->epoch = frame->epoch;
    self->epoch_ns = max_u64(self->epoch_ns, frame->time_ns);
    while ((status = wal_next_record(&frame->records, &entry)) > 0 &&
           (status = roll_apply(self->roll, frame->epoch, &entry, &changed)) == 0 &&
           (!self->is_flowing || (status = follow_record(self, &entry, changed)) == 0))
        continue;
    if (status < 0 || !self->is_flowing)
        return status;
    self->owes_moment = true;
    return translate_moment(self);
}

/* ---- The beginning of a session ---- */

void
translate_keep_files(struct publisher *self)
{
    for (const struct rolled_name *name = self->roll->names; name; name = name->next)
        if (name->fate == ROLL_LOGGED)
            keep(self, name->file, name->path);
}

/* Any commit that the bucket has had since the note has reached the disk too, or else the file is bound. */
static bool
still_holds(const struct stub_note *note, const struct manifest_file *file, const struct rolled_file *source)
{
    if (!file || !source || !source->is_kept || source->was_bound)
        return false;

    struct bucket_format format = format_of(source);

    return source->changed_ns == note->changed_ns && source->bytes == note->bytes &&
           file->bytes == note->bytes && memcmp(&format, &file->format, sizeof format) == 0;
}

static int
match_by_notes(struct publisher *self)
{
    struct stub *stub = self->stub;
    uint64_t count = stub->seal.number;
    int status = 0;

    stub->seal.number = 0;
    for (uint64_t i = 0; status == 0 && i < count; i++) {
        struct manifest_file *file = manifest_find_file(&self->manifest, stub->notes[i].file);
        struct rolled_file *source = roll_find_file(self->roll, stub->notes[i].identity);

        if (still_holds(&stub->notes[i], file, source)) {
            stub->notes[stub->seal.number++] = stub->notes[i];
            status = match(file, source);
        }
    }
    return status < 0 || stub->seal.number == count ? status : stub_write(self->dir_fd, stub);
}

int
translate_begin(struct publisher *self)
{
    int status = match_by_notes(self);

    for (const struct rolled_name *name = self->roll->names; status == 0 && name; name = name->next)
        if (name->fate == ROLL_LOGGED)
            status = translate_name(self, name->path);
    for (const struct manifest_name *name = self->manifest.names, *next; status == 0 && name; name = next) {
        char path[PATH_BYTES];

        next = name->next;
        status = translate_name(self, path_of_segment(path, name->path, 0));
    }
    self->is_flowing = true;
    self->owes_moment |= self->epoch != self->bucket.head.mark || self->bucket.head.time_ns == 0;
    return status < 0 ? status : translate_moment(self);
}
