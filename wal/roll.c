/* roll.c - follows the logged files and their names through the log. */
#include "wal/roll.h"

#include "base/error.h"
#include "wal/catalog.h"

#include <search.h>
#include <stdlib.h>

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot list the logged files");
}

static int
compare_identities(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct wal_identity));
}

static int
compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *) a, *(const char *const *) b);
}

struct rolled_file *
roll_find_file(const struct roll *self, struct wal_identity identity)
{
    struct rolled_file **found = tfind(&identity, &self->file_tree, compare_identities);

    return found ? *found : NULL;
}

struct rolled_name *
roll_find_name(const struct roll *self, const char *path)
{
    struct rolled_name **found = tfind(&path, &self->name_tree, compare_paths);

    return found ? *found : NULL;
}

/* NULL for want of memory. */
static struct rolled_file *
file_of(struct roll *self, struct wal_identity identity)
{
    struct rolled_file *file = roll_find_file(self, identity);

    if (file || !(file = malloc(sizeof *file)))
        return file;
    *file = (struct rolled_file){identity, .page_bytes = MIN_PAGE_BYTES, .history = 1, .next = self->files};
    self->files = file;
    return tsearch(file, &self->file_tree, compare_identities) ? file : NULL;
}

/* Without a file, the name keeps the one that it had. */
static int
set_name(struct roll *self, const char *path, enum roll_fate fate, struct rolled_file *file)
{
    struct rolled_name *name = roll_find_name(self, path);
    size_t length = strlen(path) + 1;

    if (!name) {
        if (!(name = malloc(sizeof *name + length)))
            return fail_for_memory();
        *name = (struct rolled_name){memcpy(name + 1, path, length), ROLL_GONE, .next = self->names};
        self->names = name;
        if (!tsearch(name, &self->name_tree, compare_paths))
            return fail_for_memory();
    }
    name->fate = fate;
    name->file = file ? file : name->file;
    name->changes++;
    return 0;
}

static void
set_format(struct rolled_file *file, const struct wal_file *described)
{
    file->segment_bytes = described->segment_bytes;
    file->has_checksums = described->has_checksums;
    file->page_bytes = described->page_bytes;
}

void
roll_describe(const struct rolled_file *file, const char *path, struct wal_file *described)
{
    *described = (struct wal_file){file->identity, .segment_bytes = file->segment_bytes,
                                   .has_checksums = file->has_checksums, .page_bytes = file->page_bytes};
    path_of_segment(described->path, path, 0);
}

/* ---- Histories ---- */

void
roll_end_history(struct rolled_file *file)
{
    file->history++;
    file->is_bound = file->was_bound = file->is_kept = false;
}

void
roll_keep(struct rolled_file *file, uint64_t bytes, uint64_t changed_ns)
{
    file->is_kept = true;
    if (!file->was_bound) {
        file->bytes = file->first_bytes = bytes;
        file->changed_ns = changed_ns;
    }
}

static bool
is_as_it_was_left(const struct rolled_file *file, const struct wal_entry *binding)
{
    const struct wal_file *described = binding->file;

    return !file->is_bound && file->changed_ns == described->changed_ns &&
           file->bytes == binding->record.value && file->segment_bytes == described->segment_bytes &&
           file->has_checksums == described->has_checksums && file->page_bytes == described->page_bytes;
}

static struct rolled_file *
bind_file(struct roll *self, const struct wal_entry *entry)
{
    struct rolled_file *file = file_of(self, entry->file->identity);

    if (!file)
        return NULL;
    if (!file->is_kept || !is_as_it_was_left(file, entry)) {
        roll_end_history(file);
        set_format(file, entry->file);
        file->bytes = file->first_bytes = entry->record.value;
    }
    file->is_bound = file->was_bound = true;
    file->number = entry->record.number;
    self->bound[file->number] = file;
    return file;
}

static struct rolled_file *
bound_to(const struct roll *self, uint32_t number)
{
    struct rolled_file *file = self->bound[number];

    return file && file->is_bound && file->number == number ? file : NULL;
}

/* ---- Records ---- */

static int
apply_binding(struct roll *self, const struct wal_entry *entry)
{
    struct rolled_file *file = bind_file(self, entry);

    if (!file)
        return fail_for_memory();
    file->is_kept |= roll_began_empty(file);
    return set_name(self, entry->file->path, ROLL_LOGGED, file);
}

static int
apply_unbinding(struct roll *self, const struct wal_entry *entry)
{
    struct rolled_file *file = file_of(self, entry->file->identity);
    bool is_forgotten = entry->record.stage == WAL_FORGOTTEN;

    if (!file)
        return fail_for_memory();
    if (is_forgotten || !file->is_kept || bound_to(self, entry->record.number) != file) {
        roll_end_history(file);
        set_format(file, entry->file);
    }
    file->is_bound = false;
    file->changed_ns = entry->file->changed_ns;
    return is_forgotten ? set_name(self, entry->file->path, ROLL_UNLOGGED, file) : 0;
}

static void
note_stage(struct roll *self, uint64_t *intent, uint64_t epoch, enum wal_stage stage)
{
    self->open_intents -= *intent != 0;
    *intent = stage == WAL_INTENDED ? epoch : 0;
    self->open_intents += *intent != 0;
}

/* The listing can have missed a file that was being renamed. Only the catalog has its format. */
static struct rolled_file *
subject_of(struct roll *self, const struct wal_names *names)
{
    bool is_known = roll_find_file(self, names->subject.identity);
    struct rolled_file *file = file_of(self, names->subject.identity);
    struct wal_file listed;

    if (file && !is_known && catalog_find(self->dir_fd, wal_second_path(names), &listed) > 0)
        set_format(file, &listed);
    return file;
}

static int
apply_rename(struct roll *self, const struct wal_names *names, enum wal_stage stage)
{
    const char *to = wal_second_path(names);

    if (names->subject.part == WAL_NO_PART)
        return stage == WAL_DONE ? set_name(self, to, ROLL_UNLOGGED, NULL) : 0;

    struct rolled_file *file = subject_of(self, names);

    if (!file)
        return fail_for_memory();
    free(file->next_path);
    file->next_path = stage == WAL_INTENDED ? strdup(to) : NULL; /* only a hint */
    if (stage != WAL_DONE)
        return 0;

    int status = set_name(self, names->paths, ROLL_GONE, file);

    return status < 0 ? status : set_name(self, to, ROLL_LOGGED, file);
}

static int
apply_names(struct roll *self, uint64_t epoch, const struct wal_entry *entry)
{
    const struct wal_record *record = &entry->record;
    const struct wal_party *victim = &entry->names->victim;
    struct rolled_file *file = victim->part == WAL_NO_PART ? NULL : roll_find_file(self, victim->identity);

    if (record->number >= sizeof self->name_calls / sizeof *self->name_calls)
        return fail(EBADMSG, "the log names a slot that no pool has");
    note_stage(self, &self->name_calls[record->number], epoch, record->stage);
    if (record->stage == WAL_DONE && victim->part == WAL_BOUND_PART && file)
        roll_end_history(file);
    if (record->kind == WAL_RENAME)
        return apply_rename(self, entry->names, record->stage);
    return record->stage == WAL_DONE ? set_name(self, entry->names->paths, ROLL_GONE, file) : 0;
}

int
roll_apply(struct roll *self, uint64_t epoch, const struct wal_entry *entry, struct rolled_file **changed)
{
    const struct wal_record *record = &entry->record;
    struct rolled_file *file = bound_to(self, record->number);

    *changed = NULL;
    switch (record->kind) {
    case WAL_BIND:
        return apply_binding(self, entry);
    case WAL_UNBIND:
        return apply_unbinding(self, entry);
    case WAL_RENAME:
    case WAL_UNLINK:
        return apply_names(self, epoch, entry);
    case WAL_TRUNCATE:
        note_stage(self, &self->cuts[record->number], epoch, record->stage);
        if (record->stage != WAL_DONE)
            return 0;
        if (file)
            file->bytes = record->value;
        break;
    case WAL_GROW:
        if (file)
            file->bytes = max_u64(file->bytes, record->value);
        break;
    case WAL_WRITE:
        break;
    default:
        return 0;
    }
    *changed = file;
    return 0;
}

static bool
has_any_up_to(const uint64_t *intents, size_t count, uint64_t epoch)
{
    for (size_t i = 0; i < count; i++)
        if (intents[i] && intents[i] <= epoch)
            return true;
    return false;
}

bool
roll_is_settled(const struct roll *self, uint64_t epoch)
{
    return self->open_intents == 0 ||
           (!has_any_up_to(self->name_calls, sizeof self->name_calls / sizeof *self->name_calls, epoch) &&
            !has_any_up_to(self->cuts, MOST_FILES, epoch));
}

/* ---- The beginning and the end ---- */

static int
add_listed(void *arg, const struct wal_file *listed)
{
    struct roll *self = arg;
    struct file_facts facts;
    int status = path_facts(self->dir_fd, listed->path, &facts);

    /* An entry means nothing unless its path leads to a regular file. */
    if (status == -ENOENT || status == -ENOTDIR || status == -EISDIR || status == -EINVAL || status == -EXDEV)
        return 0;
    if (status < 0)
        return status;

    struct rolled_file *file = file_of(self, wal_identity_of(&facts.identity));

    if (!file)
        return fail_for_memory();
    set_format(file, listed);
    return set_name(self, listed->path, ROLL_LOGGED, file);
}

/*
 * A checkpoint copies its bindings without a lock, so they may be from after its first frames, or half
 * changed. We take no names from them, and keep no history that they begin: a later record then ends it.
 */
int
roll_begin(int dir_fd, struct wal_records bindings, struct roll **roll)
{
    struct roll *self = *roll = calloc(1, sizeof *self);
    struct wal_entry entry;

    if (!self)
        return fail_for_memory();
    self->dir_fd = dir_fd;

    int status = catalog_list(dir_fd, add_listed, self);

    if (status == -ENOENT)
        status = 0;
    while (status == 0 && (status = wal_next_record(&bindings, &entry)) > 0)
        status = entry.record.kind != WAL_BIND || bind_file(self, &entry) ? 0 : fail_for_memory();
    return status;
}

static void
keep_node(void *node)
{
    (void) node;
}

void
roll_free(struct roll *self)
{
    if (!self)
        return;
    tdestroy(self->file_tree, keep_node);
    tdestroy(self->name_tree, keep_node);
    for (struct rolled_file *file; (file = self->files); free(file)) {
        self->files = file->next;
        free(file->next_path);
        free(file->copy);
    }
    for (struct rolled_name *name; (name = self->names); free(name))
        self->names = name->next;
    free(self);
}
