/* open_call.c - finds or makes a file's entry in the table, and notices what happened to it outside. */
#include "worker/calls.h"

#include "base/descriptor.h"
#include "bufmgr/drop.h"
#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/segments.h"
#include "storage/sync.h"
#include "storage/write_lock.h"
#include "worker/entries.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    PHASE_CREATING = 1
};

/* With `even_if_open` it cannot have dirty pages, and those who have it open see it as after a pp_evict. */
static int
seize(struct bufmgr *self, struct call *call, file_id file, bool even_if_open)
{
    int status = even_if_open ? call_claim(self->aio, call, file) : entry_seize(self, call, file);

    return status == 0 && even_if_open ? drop_prepare(self, call, file, 0) : status;
}

/* Dirty pages are kept: they would have been written over the file a little sooner or later anyway. */
static int
refresh(struct bufmgr *self, struct call *call, file_id file)
{
    struct storage *storage = self->storage;
    struct file_entry *entry = &storage->files[file];
    bool newly_locked = word_load(&entry->newly_locked) && !(call->flags & PP_RDONLY);
    struct file_survey survey;

    if ((storage_openers(storage, file) > 0 && !newly_locked) ||
        (segments_survey_entry(storage, file, &survey) == 0 &&
         !segments_changed_outside(storage, file, &survey)))
        return 0;

    /* It may only have been a write of our own. Look again with those held back. */
    int status = seize(self, call, file, newly_locked);

    if (status == -EBUSY && !newly_locked)
        return 0;
    if (status == 0)
        status = segments_survey_entry(storage, file, &survey);
    if (status < 0 || !segments_changed_outside(storage, file, &survey))
        return status;

    bool dirty = writeback_is_owed(self, file);

    if (dirty)
        member_log(self->member, "%s was changed from outside while it had dirty pages; those are kept",
                   call->paths[0]);
    word_store(&entry->changed_outside, true); /* in case we die before the end */
    drop_clean_pages(self, file);
    word_store(&entry->bytes, max_u64(survey.facts.bytes, dirty ? word_load(&entry->bytes) : 0));
    storage_adopt_survey(storage, file, &survey);
    return 0;
}

static int
create(struct bufmgr *self, struct call *call)
{
    word_store(&call->phase, PHASE_CREATING);

    int fd = path_open(self->storage->dir_fd, call->paths[0], O_WRONLY | O_CREAT | O_NONBLOCK);

    if (fd < 0)
        return fd;
    close(fd);
    return 0;
}

static int
enter_in_table(struct bufmgr *self, struct call *call, unsigned format, file_id *file)
{
    struct storage *storage = self->storage;
    const char *path = call->paths[0];
    struct file_survey survey;
    int found = segments_survey(storage, path, format, &survey);
    int status = found == -ENOENT && (call->flags & PP_CREATE) ? 0 : found;

    if (status == 0)
        status = entry_check_overlap(self, call, path, format & PP_SEGMENTED);
    if (status == 0)
        status = entry_find_room(self, call, file);
    if (status == 0 && found < 0 && (status = create(self, call)) == 0)
        status = segments_survey(storage, path, format, &survey);
    if (status < 0)
        return status;
    /* The name may have been given to a file that we know, from outside, since we first looked. */
    if (storage_find(storage, &survey.facts.identity) != NO_FILE)
        return -EAGAIN;
    storage_register(storage, *file, path, format, &survey);

    /* Better now than at the first read. */
    status = descriptors_get(storage, *file, 0, ACCESS_READ);
    descriptors_close_file(storage, *file);
    if (status < 0)
        storage_retire(storage, *file);
    return status < 0 ? status : 0;
}

/* A segmented file's name says where its segments are, so a link under another name is not the same file. */
static bool
entry_suits(const struct storage *storage, file_id file, const char *path, unsigned format)
{
    char known[PATH_BYTES];

    if (word_load(&storage->files[file].format) != format)
        return false;
    if (!(format & PP_SEGMENTED) || path_is_same_name(storage->dir_fd, path, storage_name(storage, file)))
        return true;

    return descriptors_find_name(storage, file, known) == -ESTALE;
}

/* Overlayfs copies a file up when it is first opened for writing. It is that copy which we must know. */
static int
examine(const struct storage *storage, const struct call *call, struct file_facts *facts)
{
    int probe = path_probe(storage->dir_fd, call->paths[0], facts);

    if (probe < 0)
        return probe;

    int writable =
        !(call->flags & PP_RDONLY) && path_is_on_overlay(probe) ? descriptor_reopen(probe, O_RDWR) : -1;

    close(probe);
    if (writable < 0)
        return 0;
    close(writable);
    return path_facts(storage->dir_fd, call->paths[0], facts);
}

int
open_call_run(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct storage *storage = self->storage;
    unsigned format = call->flags & FORMAT_FLAGS;
    struct file_facts facts;
    int status = examine(storage, call, &facts);

    if (status < 0 && status != -ENOENT)
        return status;

    file_id file = status == 0 ? storage_find(storage, &facts.identity) : NO_FILE;
    bool known = file != NO_FILE && entry_suits(storage, file, call->paths[0], format);

    if (known)
        storage_adopt_name(storage, file, call->paths[0]);
    else if (file == NO_FILE || (status = entry_make_way(self, call, file)) == 0)
        status = enter_in_table(self, call, format, &file);
    if (status < 0 || (!(call->flags & PP_RDONLY) && (status = write_lock_take(storage, file)) < 0))
        return status;

    struct file_entry *entry = &storage->files[file];

    if ((known || word_load(&entry->newly_locked)) && (status = refresh(self, call, file)) < 0)
        return status;
    if (!(call->flags & PP_RDONLY))
        word_store(&entry->newly_locked, false);
    if (word_load(&call->phase) == PHASE_CREATING)
        sync_note_name(storage, file);
    if (call->flags & PP_NO_FD)
        word_store(&entry->has_outsiders, true);
    word_store(&entry->last_opened, word_add(&storage->table->clock, 1));
    call->subject = file;
    call->answer = word_load(&entry->generation);
    return 0;
}
