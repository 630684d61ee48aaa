/* storage.c - the table of files that the pool knows. */
#include "storage/storage.h"

#include "base/error.h"
#include "storage/descriptors.h"
#include "storage/page_check.h"
#include "storage/sync.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void
storage_layout(struct storage *self, struct layout *layout, struct member *member)
{
    *self = (struct storage){.member = member,
                             .page_bytes = member->settings.page_size,
                             .dir_fd = -1,
                             .directory = NO_DESCRIPTOR,
                             .lock_sockets = {-1, -1}};
    self->table = layout_region(layout, 1, sizeof *self->table);
    self->files = layout_region(layout, member->settings.max_files, sizeof *self->files);
    self->names = layout_region(layout, member->settings.max_files, sizeof *self->names);
}

int
storage_join(struct storage *self)
{
    /* A backend that has to do without it leaves its reads to the workers. */
    if (member_is_backend(self->member)) {
        self->directory =
            descriptor_keep(descriptor_lift(openat(self->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
        self->dir_fd = -1;
    }
    self->open_counts = calloc(self->member->settings.max_files, sizeof *self->open_counts);
    if (!self->open_counts)
        return fail_os(ENOMEM, "cannot join the pool");
    return descriptors_init(self);
}

void
storage_leave(struct storage *self)
{
    descriptors_free(self);
    descriptor_discard(&self->directory);
    free(self->open_counts);
    self->open_counts = NULL;
}

static AO_t *
opener_word(const struct storage *self, file_id file, uint32_t slot)
{
    return &self->files[file].openers[slot / 64];
}

static AO_t
opener_bit(uint32_t slot)
{
    return (AO_t) 1 << slot % 64;
}

void
storage_reclaim(struct storage *self, uint32_t slot)
{
    if (slot >= self->member->max_backends) {
        sync_reclaim(self, slot);
        return;
    }
    for (file_id file = 0; file < storage_entries_used(self); file++) {
        if (!(word_load(opener_word(self, file, slot)) & opener_bit(slot)))
            continue;
        if (word_load(&self->files[file].has_outsiders)) {
            word_add(&self->files[file].orphanings, 1);
            word_add(&self->table->orphanings, 1);
        }
        word_clear(opener_word(self, file, slot), opener_bit(slot));
    }
}

void
storage_note_open(struct storage *self, file_id file)
{
    if (self->open_counts[file]++ == 0)
        word_set(opener_word(self, file, self->member->slot), opener_bit(self->member->slot));
}

void
storage_note_close(struct storage *self, file_id file)
{
    if (--self->open_counts[file] > 0)
        return;
    descriptors_close_file(self, file);
    word_clear(opener_word(self, file, self->member->slot), opener_bit(self->member->slot));
}

uint32_t
storage_openers(const struct storage *self, file_id file)
{
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < self->member->max_backends; slot += 64)
        count += (uint32_t) __builtin_popcountl(word_load(opener_word(self, file, slot)));
    return count;
}

uint64_t
storage_segment_pages_for(const struct storage *self, unsigned format)
{
    if (format & PP_POSTGRES)
        return POSTGRES_SEGMENT_PAGES;
    return format & PP_SEGMENTED ? self->member->settings.segment_size : (uint64_t) 1 << BLOCK_BITS;
}

file_id
storage_find(const struct storage *self, const struct file_identity *identity)
{
    for (file_id file = 0; file < storage_entries_used(self); file++)
        if (identity_equal(&self->files[file].identity, identity) && storage_in_use(self, file))
            return file;
    return NO_FILE;
}

file_id
storage_free_entry(const struct storage *self)
{
    for (file_id file = 0; file < self->member->settings.max_files; file++)
        if (!storage_in_use(self, file))
            return file;
    return NO_FILE;
}

void
storage_recall_descriptors(struct storage *self)
{
    word_add(&self->table->stale_epochs, 1);
    wake_workers(self->member);
}

static void
end_epoch(struct storage *self, file_id file)
{
    word_store(&self->files[file].epoch, word_add(&self->table->clock, 1) + 1);
    storage_recall_descriptors(self);
}

static void
copy_survey(struct file_entry *entry, const struct file_survey *survey)
{
    word_store(&entry->disk_bytes, survey->facts.bytes);
    word_store(&entry->segments, survey->segments);
    word_store(&entry->changed_ns, survey->facts.changed_ns);
    word_store(&entry->changed_outside, false);
}

void
storage_adopt_survey(struct storage *self, file_id file, const struct file_survey *survey)
{
    end_epoch(self, file);
    copy_survey(&self->files[file], survey);
}

void
storage_register(struct storage *self, file_id file, const char *path, unsigned format,
                 const struct file_survey *survey)
{
    struct file_entry *entry = &self->files[file];

    entry->identity = survey->facts.identity;
    copy_survey(entry, survey);
    word_store(&entry->bytes, survey->facts.bytes);
    word_store(&entry->reach, 0);
    word_store(&entry->format, format);
    word_store(&entry->segment_pages, storage_segment_pages_for(self, format));
    word_store(&entry->writable, false);
    word_store(&entry->newly_locked, false);
    word_store(&entry->never_synced, false);
    word_store(&entry->has_outsiders, false);
    word_store(&entry->sync.unsynced, 0);
    word_store(&entry->sync.syncing, 0);
    storage_adopt_name(self, file, path);
    word_store(&entry->epoch, word_add(&self->table->clock, 1) + 1);
    word_raise(&self->table->entries_used, file + 1);
    word_add(&entry->generation, 1);
}

void
storage_retire(struct storage *self, file_id file)
{
    if (storage_in_use(self, file))
        word_add(&self->files[file].generation, 1);
    end_epoch(self, file);
}

void
storage_offer_name(struct storage *self, file_id file, const char *path)
{
    char *spare = self->names[file].path[~word_load(&self->files[file].name_in_use) & 1];

    if (strcmp(spare, path) != 0)
        (void) snprintf(spare, PATH_BYTES, "%s", path);
    AO_nop_full();
}

void
storage_adopt_name(struct storage *self, file_id file, const char *path)
{
    if (strcmp(storage_name(self, file), path) == 0)
        return;
    storage_offer_name(self, file, path);
    word_add(&self->files[file].name_in_use, 1);
}
