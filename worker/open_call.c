/* open_call.c - finds or makes a file's entry in the table, and notices what happened to it outside. */
#include "worker/calls.h"

#include "bufmgr/drop.h"
#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/file_table.h"
#include "storage/limits.h"
#include "storage/outside.h"
#include "storage/sync.h"
#include "storage/write_lock.h"
#include "worker/entries.h"
#include "worker/logged_names.h"
#include "worker/logging.h"
#include "worker/names.h"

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
    bool newly_locked = outside_is_unmeasured(storage, file) && !(call->flags & PP_RDONLY);
    struct file_survey survey;

    if ((storage_openers(storage, file) > 0 && !newly_locked) ||
        (measure_entry(storage, file, &survey) == 0 && !outside_has_changed(storage, file, &survey)))
        return 0;

    /* It may only have been a write of our own. Look again with those held back. */
    int status = seize(self, call, file, newly_locked);

    if (status == -EBUSY && !newly_locked)
        return 0;
    if (status == 0)
        status = measure_entry(storage, file, &survey);
    if (status < 0 || !outside_has_changed(storage, file, &survey))
        return status;

    bool dirty = writeback_is_owed(self, file);

    if (dirty)
        member_log(self->member, "%s was changed from outside while it had dirty pages; those are kept",
                   call->paths[0]);
    outside_remember_change(storage, file); /* in case we die before the end */

    uint64_t bytes = max_u64(survey.facts.bytes, dirty ? word_load(&entry->bytes) : 0);

    /* Recovery would undo the change, unless the file leaves the log. With dirty pages it cannot. */
    status = !dirty                             ? logging_sync_and_unbind(self, call, file)
             : bytes > word_load(&entry->bytes) ? logging_note_growth(self, file, bytes)
                                                : 0;
    if (status < 0)
        return status;
    drop_clean_pages(self, file);
    word_store(&entry->bytes, bytes);
    file_table_adopt_survey(storage, file, &survey);
    return 0;
}

static int
create(struct bufmgr *self, struct call *call)
{
    int status = call->flags & PP_LOGGED ? logging_prepare_creation(self, call) : 0;

    if (status < 0)
        return status;
    word_store(&call->phase, PHASE_CREATING);

    struct first_error error = {0};

    if (first_error_note(&error, path_create(self->storage->dir_fd, call->paths[0], (mode_t) call->amount)) <
        0)
        logging_undo_creation(self, call);
    return first_error_raise(&error);
}

/* A symbolic link's own name does not show that it leads to a segment. */
static int
check_overlap(struct bufmgr *self, struct call *call, bool segmented)
{
    int dir_fd = self->storage->dir_fd;
    const char *path = call->paths[0];
    char end[PATH_BYTES];
    int status = entry_check_overlap(self, call, path, segmented);

    if (status == 0 && path_is_link(dir_fd, path) && path_resolve_new(dir_fd, path, end) == 0)
        status = entry_check_overlap(self, call, end, false);
    return status;
}

static int
enter_in_table(struct bufmgr *self, struct call *call, unsigned format, file_id *file)
{
    struct storage *storage = self->storage;
    const char *path = call->paths[0];
    struct file_survey survey;
    int found = measure_path(storage, path, format, &survey);
    int status = found == -ENOENT && (call->flags & PP_CREATE) ? 0 : found;

    if (status == 0)
        status = check_overlap(self, call, format & PP_SEGMENTED);
    if (status == 0)
        status = entry_find_room(self, call, file);
    /* A worker that died in create() may have left the file without its group. */
    if (status == 0 && (found < 0 || word_load(&call->phase) == PHASE_CREATING) &&
        (status = create(self, call)) == 0)
        status = measure_path(storage, path, format, &survey);
    if (status < 0 || (status = names_claim_identity(self, call, 0, &survey.facts.identity)) < 0)
        return status;
    /* The name may have been given to a file that we know, from outside, since we first looked. */
    if (file_table_find(storage, &survey.facts.identity) != NO_FILE)
        return -EAGAIN;
    word_store(&storage->files[*file].is_logged, logging_is_listed(self, path, !(format & PP_SEGMENTED)));
    word_store(&storage->files[*file].only_warmed, entry_is_for_warmer(self, call));
    word_store(&storage->files[*file].last_opened, 0);
    file_table_enter(storage, *file, path, format, &survey);

    /* Better now than at the first read. */
    status = descriptors_get(storage, *file, 0, ACCESS_READ);
    descriptors_close_file(storage, *file);
    if (status < 0)
        file_table_retire(storage, *file);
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
static void
copy_up(const struct storage *storage, const char *path)
{
    struct file_facts facts;
    int probe = path_probe(storage->dir_fd, path, &facts);
    int writable =
        probe >= 0 && path_is_on_overlay(probe) ? path_open(storage->dir_fd, path, O_RDWR | O_NONBLOCK) : -1;

    descriptor_close(&writable);
    descriptor_close(&probe);
}

/* Sets *known unless it has had to make the entry. */
static int
find_or_enter(struct bufmgr *self, struct call *call, file_id *file, bool *known)
{
    struct storage *storage = self->storage;
    unsigned format = call->flags & FORMAT_FLAGS;
    struct file_facts facts;
    int status = names_claim(self, call, 0, format & PP_SEGMENTED);

    if (status < 0)
        return status;
    if (!(call->flags & PP_RDONLY))
        copy_up(storage, call->paths[0]);
    status = names_examine(self, call, 0, &facts);
    /* A segmented file may be there but for its first segment, which is worth a better message. */
    if (status < 0 && (status != -ENOENT || !(call->flags & (PP_CREATE | PP_SEGMENTED))))
        return status;

    *file = status == 0 ? file_table_find(storage, &facts.identity) : NO_FILE;
    *known = *file != NO_FILE && entry_suits(storage, *file, call->paths[0], format);
    if (*known) {
        file_table_adopt_name(storage, *file, call->paths[0]);
        return logged_names_follow_move(self, call, *file, call->paths[0]);
    }
    status = *file == NO_FILE ? 0 : entry_make_way(self, call, *file);
    return status < 0 ? status : enter_in_table(self, call, format, file);
}

static int
make_writable(struct bufmgr *self, struct call *call, file_id file)
{
    int status = write_lock_take(self->storage, file);

    if (status == 0)
        limits_update(self->storage, file);
    return status == -EMFILE ? entry_give_up_a_lock(self, call) : status;
}

/* The call's `amount` is the caller's umask, if it has PP_CREATE. */
int
run_open(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct storage *storage = self->storage;
    bool writes = !(call->flags & PP_RDONLY);
    bool known = false;
    file_id file = NO_FILE;
    int status = find_or_enter(self, call, &file, &known);

    if (status < 0 || (writes && (status = make_writable(self, call, file)) < 0) ||
        ((known || outside_is_unmeasured(storage, file)) && (status = refresh(self, call, file)) < 0))
        return status;

    struct file_entry *entry = &storage->files[file];

    if (writes)
        outside_note_lock(storage, file, false);
    if (word_load(&call->phase) == PHASE_CREATING)
        sync_note_name(storage, file);
    if (call->flags & PP_NO_FD)
        word_store(&entry->has_outsiders, true);
    word_store(&entry->only_warmed, false);
    file_table_note_use(storage, file);
    word_raise(&entry->vetted, writes ? VETTED_TO_WRITE : VETTED_TO_READ);
    call->subject = file;
    call->answer = word_load(&entry->generation);
    return 0;
}

/* It changes nothing of an entry that exists, and one that it makes is the first to be reused. */
int
run_find_to_warm(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct file_facts facts;
    int status = names_claim(self, call, 0, call->flags & PP_SEGMENTED);

    if (status < 0 || (status = names_examine(self, call, 0, &facts)) < 0)
        return status;

    file_id file = file_table_find(self->storage, &facts.identity);

    if (file == NO_FILE)
        status = enter_in_table(self, call, call->flags, &file);
    else if (word_load(&self->storage->files[file].format) != call->flags)
        status = entry_make_way(self, call, file);
    if (status < 0)
        return status;
    call->subject = file;
    call->answer = word_load(&self->storage->files[file].generation);
    return 0;
}
