/*
 * name_calls.c - renaming and unlinking. Each checks all it can, records what it found, and only then touches
 * the directory. If its worker dies after that, its claims keep other calls away until it is seen through.
 */
#include "worker/calls.h"

#include "bufmgr/dirty_map.h"
#include "storage/descriptors.h"
#include "storage/file_table.h"
#include "storage/outside.h"
#include "storage/segments.h"
#include "storage/stall.h"
#include "storage/sync.h"
#include "storage/write_lock.h"
#include "worker/entries.h"
#include "worker/logged_names.h"
#include "worker/names.h"

#include <unistd.h>

enum {
    PHASE_DECIDED = 1
};

/* Gives NO_FILE for a file that the pool does not know. What only a warm restart has told it does not count.
 */
static int
find_unsegmented(struct bufmgr *self, struct call *call, const struct file_facts *facts, file_id *file)
{
    file_id found = *file = file_table_find(self->storage, &facts->identity);

    if (found == NO_FILE || !(word_load(&self->storage->files[found].format) & PP_SEGMENTED))
        return 0;
    if (!word_load(&self->storage->files[found].only_warmed))
        return fail(EINVAL, "%s is a segmented file", storage_name(self->storage, found));
    *file = NO_FILE;
    return entry_retire(self, call, found);
}

/* Readies the file behind a name that is to go. Sets the call's victim if its pages are to go too. */
static int
condemn(struct bufmgr *self, struct call *call, const char *path, const struct file_facts *facts,
        bool segmented)
{
    file_id file = file_table_find(self->storage, &facts->identity);
    int status = segmented ? 0 : find_unsegmented(self, call, facts, &file);

    if (status == 0)
        status = entry_check_overlap(self, call, path, segmented);
    if (status < 0 || file == NO_FILE)
        return status;
    if (facts->links > 1 || path_is_link(self->storage->dir_fd, path))
        return entry_retire(self, call, file);
    call->victim = file;
    return entry_seize(self, call, file);
}

/* Half a file is worse than none, so we go on. A failed fsync is on record, and the last sync reports it. */
static int
sync_between_unlinks(void *storage, const char *path)
{
    sync_directories(storage, path);
    return 0;
}

int
run_unlink(void *context, struct call *call)
{
    struct bufmgr *self = context;
    bool segmented = call->flags & PP_SEGMENTED;
    struct file_facts facts;
    uint64_t remaining;
    int status = 0;

    if (!word_load(&call->phase)) {
        call->victim = NO_FILE;
        if ((status = names_claim(self, call, 0, segmented)) < 0 ||
            (status = names_examine(self, call, 0, &facts)) < 0 ||
            (status = condemn(self, call, call->paths[0], &facts, segmented)) < 0 ||
            (status = logged_names_decide(self, call, NULL, &facts)) < 0)
            return status;
        word_store(&call->phase, PHASE_DECIDED);
    }
    if ((status = logged_names_intend(self, call)) < 0)
        return status;

    struct first_error error = {0};
    struct removal removal = {self->storage->dir_fd, call->paths[0], segmented, sync_between_unlinks,
                              self->storage};

    status = first_error_note(&error, segments_remove(&removal, &remaining));
    names_note_change(self);
    if (status == 0)
        first_error_note(&error, logged_names_conclude(self, call, 0));
    /* If only some segments went, what is left of the file on disk is all there is of it. */
    if (call->victim != NO_FILE && remaining < word_load(&self->storage->files[call->victim].segments))
        entry_discard(self, call->victim);
    return status < 0 ? logged_names_conclude(self, call, first_error_raise(&error))
                      : first_error_raise(&error);
}

enum {
    NOTHING_TO_DO = 1
};

static int
decide_rename(struct bufmgr *self, struct call *call)
{
    struct storage *storage = self->storage;
    const char *from = call->paths[0];
    const char *to = call->paths[1];
    struct file_facts source;
    struct file_facts target;
    int status = names_claim(self, call, 0, false);

    if (status < 0 || (status = names_examine(self, call, 0, &source)) < 0)
        return status;
    if (path_is_link(storage->dir_fd, from))
        return fail(EINVAL, "%s is a symbolic link, not a regular file", from);
    call->victim = NO_FILE;
    if ((status = find_unsegmented(self, call, &source, &call->subject)) < 0 ||
        (status = entry_check_overlap(self, call, from, false)) < 0 ||
        (status = names_claim(self, call, 1, false)) < 0)
        return status;

    status = names_examine(self, call, 1, &target);
    if (status == 0 && identity_equal(&source.identity, &target.identity))
        return NOTHING_TO_DO;

    bool replaces = status == 0;

    if (status == 0 || status == -ENOENT)
        status = condemn(self, call, to, &target, false);
    if (status < 0)
        return status;
    if (call->subject == NO_FILE)
        return logged_names_decide(self, call, &source, replaces ? &target : NULL);

    /* A power cut must not leave the new name on a file whose contents never reached the disk. */
    if (call->synced != call->subject && entry_needs_sync(self, call->subject))
        return entry_ask_for_sync(call, call->subject);
    /* Or it could be bound, under its old name, after we have found that it is not. */
    if ((call->blocker = claim_take(self->aio, CLAIM_FILE, call->subject, call->ref, 0)))
        return -EAGAIN;
    if ((status = logged_names_decide(self, call, &source, replaces ? &target : NULL)) < 0)
        return status;
    call->answer = !outside_is_newer(storage, call->subject, source.changed_ns);
    file_table_offer_name(storage, call->subject, to);
    return 0;
}

int
run_rename(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct storage *storage = self->storage;
    bool again = word_load(&call->phase);
    struct file_facts facts;
    int status = again ? 0 : decide_rename(self, call);

    if (status != 0)
        return status == NOTHING_TO_DO ? 0 : status;
    word_store(&call->phase, PHASE_DECIDED);
    if ((status = logged_names_intend(self, call)) < 0)
        return status;
    status = path_rename(storage->dir_fd, call->paths[0], call->paths[1], again);
    names_note_change(self);
    if (status < 0)
        return logged_names_conclude(self, call, status);
    if (call->subject != NO_FILE) {
        file_table_adopt_name(storage, call->subject, call->paths[1]);
        sync_note_name(storage, call->subject);
        /* Renaming moves the ctime. Unless somebody else had moved it before, that is our doing. */
        if (call->answer && path_facts(storage->dir_fd, call->paths[1], &facts) == 0)
            outside_note_own_ctime(storage, call->subject, facts.changed_ns);
    }
    status = logged_names_conclude(self, call, 0);
    if (call->victim != NO_FILE)
        entry_discard(self, call->victim);
    return status;
}

/*
 * A file that was only read has no keeper to ask, though workers hold descriptors of it. It has no dirty page
 * either, so it is no loss if it has only been moved.
 */
static bool
may_be_deleted(const struct storage *storage, file_id file)
{
    return word_load(&storage->files[file].write_lock) == WRITE_LOCK_NONE
               ? storage_in_use(storage, file) && !stall_has_file(storage, file)
               : write_lock_file_is_deleted(storage, file);
}

/* Forgets closed files that were deleted from outside. Their pages have nowhere to go, and we hold their
 * space. */
int
run_sweep(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct storage *storage = self->storage;
    uint32_t file_worker = member_file_worker_slot(self->member);

    /* Only a keeper of locks can tell a deleted file from a moved one, so a deputy would find nothing. */
    if (member_is_deputy_slot(self->member, self->member->slot) &&
        !stall_is_stuck(stall_task_of(storage, file_worker)))
        return -EAGAIN;
    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        char path[PATH_BYTES];

        /* Asked again under the claim, as a deputy may have given the entry to another file. */
        if (storage_openers(storage, file) > 0 || !may_be_deleted(storage, file) ||
            names_claim_entry(self, call, file) < 0 || !may_be_deleted(storage, file))
            continue;
        stall_turn_to(storage, file);
        if (descriptors_find_name(storage, file, path) != -ESTALE || entry_seize(self, call, file) < 0)
            continue;
        if (dirty_map_any(self, file))
            member_log(self->member, "%s was deleted from outside; its dirty pages are dropped",
                       storage_name(storage, file));
        entry_discard(self, file);
    }
    return 0;
}
