/* manifest.c - follows a bucket's files and names through its records. */
#include "remote/manifest.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define PUSH(list, item)                                                                                     \
    do {                                                                                                     \
        (item)->next = (list);                                                                               \
        if (list)                                                                                            \
            (list)->previous = (item);                                                                       \
        (list) = (item);                                                                                     \
    } while (0)

#define TAKE_OUT(list, item)                                                                                 \
    do {                                                                                                     \
        *((item) == (list) ? &(list) : &(item)->previous->next) = (item)->next;                              \
        if ((item)->next)                                                                                    \
            (item)->next->previous = (item)->previous;                                                       \
    } while (0)

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot list the bucket's files");
}

static int
fail_senseless(const char *what)
{
    return fail(EBADMSG, "the bucket's records have %s", what);
}

static int
compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *) a, *(const char *const *) b);
}

struct manifest_file *
manifest_find_file(struct manifest *self, uint64_t id)
{
    if (!self->last_found || self->last_found->id != id) {
        struct manifest_file **found = tfind(&id, &self->file_tree, bucket_compare_numbers);

        self->last_found = found ? *found : NULL;
    }
    return self->last_found;
}

struct manifest_name *
manifest_find_name(const struct manifest *self, const char *path)
{
    struct manifest_name **found = tfind(&path, &self->name_tree, compare_paths);

    return found ? *found : NULL;
}

/* ---- Files ---- */

static void
set_lacks_image(struct manifest *self, struct manifest_file *file, bool lacks_image)
{
    self->lacking_images = self->lacking_images - file->lacks_image + lacks_image;
    file->lacks_image = lacks_image;
}

static void
remove_file(struct manifest *self, struct manifest_file *file)
{
    if (self->forget)
        self->forget(self->arg, file);
    set_lacks_image(self, file, false);
    tdelete(file, &self->file_tree, bucket_compare_numbers);
    TAKE_OUT(self->files, file);
    self->file_count--;
    self->last_found = NULL;
    free(file->uses.list);
    free(file);
}

static int
add_file(struct manifest *self, uint64_t id, struct manifest_file **added)
{
    if (self->file_count == BUCKET_MOST_FILES)
        return fail(EBADMSG, "a bucket cannot hold more than %d files", BUCKET_MOST_FILES);

    struct manifest_file *file = calloc(1, sizeof *file);

    if (file)
        file->id = id;
    if (!file || !tsearch(file, &self->file_tree, bucket_compare_numbers)) {
        free(file);
        return fail_for_memory();
    }
    PUSH(self->files, file);
    self->file_count++;
    *added = file;
    return 0;
}

static void
set_image(struct manifest_file *file, struct bucket_image image)
{
    file->image = image;
    file->uses.count = 0;
}

static void
begin_contents(struct manifest *self, struct manifest_file *file, const struct bucket_entry *entry)
{
    if (entry->record.value == 0 || file->format.page_bytes != entry->format->page_bytes)
        set_image(file, (struct bucket_image){0});
    file->format = *entry->format;
    file->bytes = file->image_bytes = entry->record.value;
    set_lacks_image(self, file, file->bytes > 0);
}

static int
add_uses(struct bucket_uses *uses, const struct bucket_entry *entry)
{
    size_t count = entry->record.length / sizeof *entry->uses;
    struct bucket_use *grown = reallocarray(uses->list, uses->count + count + 1, sizeof *grown);

    if (!grown)
        return fail_for_memory();
    uses->list = grown;
    for (size_t i = 0; i < count; i++) {
        if (uses->count > 0 && entry->uses[i].segment <= grown[uses->count - 1].segment)
            return fail_senseless("segments out of order");
        grown[uses->count++] = entry->uses[i];
    }
    return 0;
}

int
manifest_sum_uses(const struct manifest *self, struct bucket_uses *sum)
{
    size_t count = 0;

    for (const struct manifest_file *file = self->files; file; file = file->next)
        count += file->uses.count;
    *sum = (struct bucket_uses){calloc(count + 1, sizeof *sum->list), 0};
    if (!sum->list)
        return fail_for_memory();
    count = 0;
    for (const struct manifest_file *file = self->files; file; file = file->next)
        for (size_t i = 0; i < file->uses.count; i++)
            sum->list[count++] = file->uses.list[i];
    qsort(sum->list, count, sizeof *sum->list, bucket_compare_numbers);
    for (size_t i = 0; i < count; i++)
        if (sum->count > 0 && sum->list[sum->count - 1].segment == sum->list[i].segment)
            sum->list[sum->count - 1].used_bytes += sum->list[i].used_bytes;
        else
            sum->list[sum->count++] = sum->list[i];
    return 0;
}

/* ---- Names ---- */

static void
leave_file(struct manifest *self, struct manifest_file *file)
{
    if (file && --file->names == 0)
        remove_file(self, file);
}

static void
remove_name(struct manifest *self, struct manifest_name *name)
{
    tdelete(name, &self->name_tree, compare_paths);
    TAKE_OUT(self->names, name);
    self->name_count--;
    leave_file(self, name->file);
    free(name);
}

static int
set_name(struct manifest *self, const char *path, struct manifest_file *file)
{
    struct manifest_name *name = manifest_find_name(self, path);
    size_t length = strlen(path) + 1;

    if (!name) {
        if (self->name_count == BUCKET_MOST_FILES)
            return fail(EBADMSG, "a bucket cannot hold more than %d names", BUCKET_MOST_FILES);
        if ((name = malloc(sizeof *name + length)))
            *name = (struct manifest_name){.path = memcpy(name + 1, path, length)};
        if (!name || !tsearch(name, &self->name_tree, compare_paths)) {
            free(name);
            return fail_for_memory();
        }
        PUSH(self->names, name);
        self->name_count++;
    }
    file->names++;
    leave_file(self, name->file);
    name->file = file;
    return 0;
}

void
manifest_clear(struct manifest *self)
{
    while (self->names)
        remove_name(self, self->names); /* NOLINT(clang-analyzer-unix.Malloc): it leaves the list */
    while (self->files)
        remove_file(self, self->files); /* NOLINT(clang-analyzer-unix.Malloc) */
    *self = (struct manifest){.forget = self->forget, .arg = self->arg};
}

/* ---- Records ---- */

static int
apply_to_file(struct manifest *self, const struct bucket_entry *entry, struct manifest_file *file)
{
    const struct bucket_record *record = &entry->record;
    uint32_t page_bytes = file->format.page_bytes;

    switch (record->kind) {
    case BUCKET_WRITE:
        return (record->value & (page_bytes - 1)) + record->length <= page_bytes
                   ? 0
                   : fail_senseless("a write that crosses the end of a page");
    case BUCKET_GROW:
        file->bytes = max_u64(file->bytes, record->value);
        return 0;
    case BUCKET_TRUNCATE:
        file->bytes = record->value;
        file->image_bytes = min_u64(file->image_bytes, record->value);
        return 0;
    case BUCKET_FILE:
        begin_contents(self, file, entry);
        return 0;
    case BUCKET_IMAGE:
        set_image(file, (struct bucket_image){*entry->root, (uint32_t) record->value});
        set_lacks_image(self, file, false);
        return bucket_check_ref(entry->root, file->image.depth, page_bytes);
    case BUCKET_USES:
        return add_uses(&file->uses, entry);
    default:
        return set_name(self, entry->path, file);
    }
}

int
manifest_apply(struct manifest *self, const struct bucket_entry *entry, struct manifest_file **file)
{
    const struct bucket_record *record = &entry->record;
    struct manifest_file *subject = NULL;
    int status = 0;

    if (record->kind == BUCKET_MOMENT) {
        self->mark = record->value;
        self->time_ns = record->file;
        status = self->lacking_images ? fail_senseless("a file without its image") : 0;
    } else if (record->kind == BUCKET_UNNAME) {
        struct manifest_name *name = manifest_find_name(self, entry->path);

        if (name)
            remove_name(self, name);
    } else {
        if (!(subject = manifest_find_file(self, record->file)))
            status = record->kind == BUCKET_FILE ? add_file(self, record->file, &subject)
                                                 : fail_senseless("a change to a file that does not exist");
        if (status == 0)
            status = apply_to_file(self, entry, subject);
    }
    if (file)
        *file = subject;
    return status;
}

int
manifest_apply_all(struct manifest *self, struct bucket_records records)
{
    struct bucket_entry entry;
    int status;

    while ((status = bucket_next_record(&records, &entry)) > 0 &&
           (status = manifest_apply(self, &entry, NULL)) == 0)
        continue;
    return status;
}
