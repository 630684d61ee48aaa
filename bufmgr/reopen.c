/* reopen.c - finds a known file's entry in the backend. */
#include "bufmgr/reopen.h"

#include "storage/file_table.h"
#include "storage/outside.h"

#include <string.h>

/* Its caller may have been killed, and whoever has heard of that must come after the call. */
static bool
is_any_name_changing(const struct aio *aio)
{
    for (uint32_t slot = 0; slot < word_load(&aio->member->roster->slots_used); slot++) {
        const struct aio_handle *handle = &aio->handles[slot * aio->slot_handles];

        if (aio_state_of(word_load(&handle->word)) > AIO_STAGED &&
            (AO_int_load(&handle->op) == OP_RENAME || AO_int_load(&handle->op) == OP_UNLINK))
            return true;
    }
    return false;
}

static bool
is_vetted(const struct storage *storage, file_id file, const char *path, unsigned flags)
{
    const struct file_entry *entry = &storage->files[file];

    return strncmp(storage_name(storage, file), path, PATH_BYTES) == 0 &&
           word_load(&entry->vetted) >= (flags & PP_RDONLY ? VETTED_TO_READ : VETTED_TO_WRITE) &&
           word_load(&entry->format) == (flags & FORMAT_FLAGS) && !outside_is_unmeasured(storage, file) &&
           (!(flags & PP_NO_FD) || word_load(&entry->has_outsiders));
}

bool
reopen_find(struct bufmgr *self, const char *path, unsigned flags, struct found_entry *found)
{
    struct storage *storage = self->storage;
    struct file_survey survey = {.segments = 1};

    if ((flags & PP_SEGMENTED) || is_any_name_changing(self->aio) ||
        !path_glance(descriptor_recall(&storage->directory), path, &survey.facts) ||
        (found->file = file_table_find(storage, &survey.facts.identity)) == NO_FILE)
        return false;

    const struct file_entry *entry = &storage->files[found->file];

    found->generation = word_load(&entry->generation);
    if (!(found->generation & 1) || !identity_equal(&entry->identity, &survey.facts.identity) ||
        !is_vetted(storage, found->file, path, flags) ||
        (storage_openers(storage, found->file) == 0 && outside_has_changed(storage, found->file, &survey)))
        return false;
    file_table_note_use(storage, found->file);
    return true;
}
