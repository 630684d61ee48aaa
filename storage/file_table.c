/* file_table.c - filling and emptying the entries of the file table, and finding them. */
#include "storage/file_table.h"

#include "storage/descriptors.h"
#include "storage/outside.h"
#include "storage/sync.h"

#include <stdio.h>
#include <string.h>

/*
 * The index is an open hash table from identities to entries. A cell holds an entry's number + 1 below a
 * count of its changes. It is that entry's for as long as the entry's `cell` names it, and after that anybody
 * may take it. So nothing is ever deleted, and a worker that dies half way through leaves nothing to repair.
 */

static uint32_t
home_of(const struct storage *self, const struct file_identity *identity)
{
    return (uint32_t) identity_hash(identity) & self->index_mask;
}

static file_id
file_in(AO_t cell)
{
    return (file_id) cell - 1;
}

file_id
file_table_find(const struct storage *self, const struct file_identity *identity)
{
    uint32_t home = home_of(self, identity);
    AO_t reach = word_load(&self->index[home].reach);

    for (uint32_t step = 0; step < reach; step++) {
        file_id file = file_in(word_load(&self->index[(home + step) & self->index_mask].cell));

        if (file != NO_FILE && storage_in_use(self, file) &&
            identity_equal(&self->files[file].identity, identity))
            return file;
    }
    return NO_FILE;
}

/* There are twice as many cells as entries, so the search soon ends. */
static void
add_to_index(struct storage *self, file_id file)
{
    struct file_entry *entry = &self->files[file];
    uint32_t home = home_of(self, &entry->identity);

    for (uint32_t step = 0;; step++) {
        uint32_t at = (home + step) & self->index_mask;
        AO_t cell = word_load(&self->index[at].cell);
        file_id other = file_in(cell);

        if (other != NO_FILE && other != file && word_load(&self->files[other].cell) == at)
            continue;
        word_store(&entry->cell, at);
        if (word_swap_if(&self->index[at].cell, cell, ((cell >> 32) + 1) << 32 | (file + 1))) {
            word_raise(&self->index[home].reach, step + 1);
            return;
        }
    }
}

/* The first file from `first` on whose bit differs from those of `skipped`. */
static file_id
next_bit(const struct storage *self, const AO_t *bitmap, AO_t skipped, file_id first)
{
    uint32_t files = self->member->settings.max_files;

    for (file_id file = first; file < files; file = (file | 63) + 1) {
        AO_t bits = (word_load(&bitmap[file / 64]) ^ skipped) >> file % 64;

        if (bits) {
            file += (file_id) __builtin_ctzl(bits);
            return file < files ? file : NO_FILE;
        }
    }
    return NO_FILE;
}

file_id
file_table_next_vacant(const struct storage *self, file_id first)
{
    return next_bit(self, self->taken, ~(AO_t) 0, first);
}

bool
file_table_confirm_vacant(struct storage *self, file_id file)
{
    if (!storage_in_use(self, file))
        return true;
    word_set(&self->taken[file / 64], bitmap_bit(file));
    return false;
}

/* A closer clears its bit among the openers and then looks at this one. We do the same the other way round.
 */
file_id
file_table_next_closed(struct storage *self, file_id first)
{
    file_id file;

    for (; (file = next_bit(self, self->maybe_closed, 0, first)) != NO_FILE; first = file + 1) {
        if (storage_openers(self, file) > 0) {
            word_clear(&self->maybe_closed[file / 64], bitmap_bit(file));
            if (storage_openers(self, file) > 0)
                continue;
            storage_note_maybe_closed(self, file);
        }
        if (storage_in_use(self, file))
            break;
    }
    return file;
}

static void
begin_epoch(struct storage *self, file_id file)
{
    word_store(&self->files[file].epoch, word_add(&self->table->clock, 1) + 1);
}

static void
copy_survey(struct storage *self, file_id file, const struct file_survey *survey)
{
    word_store(&self->files[file].disk_bytes, survey->facts.bytes);
    word_store(&self->files[file].segments, survey->segments);
    outside_trust(self, file, survey);
}

void
file_table_adopt_survey(struct storage *self, file_id file, const struct file_survey *survey)
{
    begin_epoch(self, file);
    descriptors_recall_stale(self);
    copy_survey(self, file, survey);
}

void
file_table_enter(struct storage *self, file_id file, const char *path, unsigned format,
                 const struct file_survey *survey)
{
    struct file_entry *entry = &self->files[file];

    entry->identity = survey->facts.identity;
    copy_survey(self, file, survey);
    word_store(&entry->bytes, survey->facts.bytes);
    word_store(&entry->reach, 0);
    word_store(&entry->format, format);
    word_store(&entry->segment_pages, storage_segment_pages_for(self, format));
    word_store(&entry->write_lock, WRITE_LOCK_NONE);
    word_store(&entry->vetted, VETTED_NOT);
    word_store(&entry->never_synced, false);
    word_store(&entry->has_outsiders, false);
    word_store(&entry->was_evicted, false);
    outside_note_lock(self, file, false);
    sync_forget(self, file);
    file_table_adopt_name(self, file, path);
    begin_epoch(self, file);
    add_to_index(self, file);
    storage_note_maybe_closed(self, file);
    word_raise(&self->table->entries_used, file + 1);
    word_add(&entry->generation, 1);
    word_set(&self->taken[file / 64], bitmap_bit(file));
}

void
file_table_retire(struct storage *self, file_id file)
{
    word_clear(&self->taken[file / 64], bitmap_bit(file));
    if (storage_in_use(self, file))
        word_add(&self->files[file].generation, 1);
    begin_epoch(self, file);
    descriptors_recall_stale(self);
}

void
file_table_offer_name(struct storage *self, file_id file, const char *path)
{
    char *spare = self->names[file].path[~word_load(&self->files[file].name_in_use) & 1];

    if (strcmp(spare, path) != 0)
        (void) snprintf(spare, PATH_BYTES, "%s", path);
    barrier_full(); /* before the rename: whoever then misses the old name must find this one */
}

void
file_table_adopt_name(struct storage *self, file_id file, const char *path)
{
    if (strcmp(storage_name(self, file), path) == 0)
        return;
    word_store(&self->files[file].vetted, VETTED_NOT);
    file_table_offer_name(self, file, path);
    word_add(&self->files[file].name_in_use, 1);
}

void
file_table_note_use(struct storage *self, file_id file)
{
    AO_t *last_opened = &self->files[file].last_opened;

    if (word_load(last_opened) + 1 != word_load(&self->table->clock))
        word_store(last_opened, word_add(&self->table->clock, 1));
}
