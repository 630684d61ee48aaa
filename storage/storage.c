/* storage.c - the file table's shared regions, and which backends have each file open. */
#include "storage/storage.h"

#include "base/error.h"
#include "storage/descriptors.h"
#include "storage/stall.h"
#include "storage/sync.h"
#include "storage/write_lock.h"

#include <stdlib.h>

void
storage_layout(struct storage *self, struct layout *layout, struct member *member)
{
    uint32_t files = member->settings.max_files;
    uint32_t cells = 4U << (31 - __builtin_clz((files - 1) | 1));

    *self = (struct storage){
        .member = member,
        .page_bytes = member->settings.page_size,
        .index_mask = cells - 1,
        .bitmap_words = (uint32_t) divide_up(files, 64),
        .dir_fd = -1,
        .directory = NO_DESCRIPTOR,
        .lock_sockets = {-1, -1},
    };
    self->table = layout_region(layout, 1, sizeof *self->table);
    self->files = layout_region(layout, files, sizeof *self->files);
    self->names = layout_region(layout, files, sizeof *self->names);
    self->index = layout_region(layout, cells, sizeof *self->index);
    self->taken = layout_region(layout, self->bitmap_words, sizeof(AO_t));
    self->maybe_closed = layout_region(layout, self->bitmap_words, sizeof(AO_t));
    self->opened = layout_region(layout, member->max_backends, self->bitmap_words * sizeof(AO_t));
    self->tasks = layout_region(layout, member->slot_count - member->max_backends, sizeof *self->tasks);
}

int
storage_join(struct storage *self)
{
    self->open_counts = calloc(2 * (size_t) self->member->settings.max_files, sizeof *self->open_counts);
    if (!self->open_counts)
        return fail_os(ENOMEM, "cannot join the pool");
    self->write_counts = self->open_counts + self->member->settings.max_files;
    return descriptors_init(self);
}

void
storage_leave(struct storage *self)
{
    descriptors_free(self);
    free(self->open_counts);
    self->open_counts = NULL;
}

static AO_t *
opened_by(const struct storage *self, uint32_t slot)
{
    return self->opened + (size_t) slot * self->bitmap_words;
}

/* The backend's own bitmap is written first and cleared last, so it leads a reclaim to all the rest. */
void
storage_note_open(struct storage *self, file_id file)
{
    uint32_t slot = self->member->slot;
    AO_t *own = &opened_by(self, slot)[file / 64];

    if (self->open_counts[file]++ > 0)
        return;
    word_store(own, word_load(own) | bitmap_bit(file));
    word_set(&self->files[file].openers[slot / 64], bitmap_bit(slot));
}

void
storage_add_writer(struct storage *self, file_id file)
{
    uint32_t slot = self->member->slot;

    if (self->write_counts[file]++ == 0)
        word_set(&self->files[file].writers[slot / 64], bitmap_bit(slot));
}

void
storage_drop_writer(struct storage *self, file_id file)
{
    uint32_t slot = self->member->slot;

    if (--self->write_counts[file] == 0)
        word_clear(&self->files[file].writers[slot / 64], bitmap_bit(slot));
}

bool
storage_has_writers(const struct storage *self, file_id file)
{
    for (uint32_t slot = 0; slot < self->member->max_backends; slot += 64)
        if (word_load(&self->files[file].writers[slot / 64]))
            return true;
    return false;
}

static void
remove_opener(struct storage *self, file_id file, uint32_t slot)
{
    AO_t *own = &opened_by(self, slot)[file / 64];

    word_clear(&self->files[file].openers[slot / 64], bitmap_bit(slot));
    storage_note_maybe_closed(self, file);
    word_store(own, word_load(own) & ~bitmap_bit(file));
}

void
storage_note_close(struct storage *self, file_id file)
{
    if (--self->open_counts[file] > 0)
        return;
    descriptors_close_file(self, file);
    remove_opener(self, file, self->member->slot);
}

static void
close_files_of(struct storage *self, uint32_t slot)
{
    for (uint32_t word = 0; word < self->bitmap_words; word++) {
        for (AO_t bits; (bits = word_load(&opened_by(self, slot)[word]));) {
            file_id file = word * 64 + (file_id) __builtin_ctzl(bits);

            if (word_load(&self->files[file].has_outsiders)) {
                word_add(&self->files[file].orphanings, 1);
                word_add(&self->table->orphanings, 1);
            }
            word_clear(&self->files[file].writers[slot / 64], bitmap_bit(slot));
            remove_opener(self, file, slot);
        }
    }
}

void
storage_reclaim(struct storage *self, uint32_t slot)
{
    if (slot < self->member->max_backends) {
        close_files_of(self, slot);
        return;
    }
    sync_reclaim(self, slot);
    write_locks_reclaim(self);
    stall_reclaim(self, slot);
}
