/* entries.c - the file worker's steps for emptying entries of the file table. */
#include "worker/entries.h"

#include "bufmgr/drop.h"
#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/file_table.h"
#include "storage/stall.h"
#include "storage/sync.h"
#include "storage/write_lock.h"
#include "worker/logging.h"
#include "worker/names.h"

#include <stdio.h>

enum {
    CANDIDATES = 32
};

static int
check_closed(const struct bufmgr *self, file_id file)
{
    return storage_openers(self->storage, file) ? fail(EBUSY, "%s is open", storage_name(self->storage, file))
                                                : 0;
}

/* The look before the claim spares an open file's users the wait. The one after it is what counts. */
int
entry_seize(struct bufmgr *self, struct call *call, file_id file)
{
    int status = check_closed(self, file);

    if (status == 0)
        status = names_claim_entry(self, call, file);
    if (status == 0)
        status = call_claim(self->aio, call, file);
    if (status == 0)
        status = check_closed(self, file);
    if (status == 0 && logging_is_bound(self, file))
        status = logging_enter(self, call);
    return status < 0 ? status : drop_prepare(self, call, file, 0);
}

void
entry_discard(struct bufmgr *self, file_id file)
{
    /* If that fails the log has, or the pool is closing. Either way nobody can change the file without the
     * log. */
    if (logging_is_bound(self, file))
        logging_unbind(self, file);
    drop_from(self, file, 0);
    file_table_retire(self->storage, file);
    write_lock_drop(self->storage, file);
    descriptors_close_stale(self->storage);
}

bool
entry_needs_sync(const struct bufmgr *self, file_id file)
{
    return writeback_is_owed(self, file) || sync_is_owed(self->storage, file);
}

int
entry_ask_for_sync(struct call *call, file_id file)
{
    call->needs_sync = file;
    return -EAGAIN;
}

int
entry_retire(struct bufmgr *self, struct call *call, file_id file)
{
    int status = entry_seize(self, call, file);

    if (status < 0)
        return status;
    if (entry_needs_sync(self, file))
        return entry_ask_for_sync(call, file);
    entry_discard(self, file);
    return 0;
}

bool
entry_is_for_warmer(const struct bufmgr *self, const struct call *call)
{
    return AO_int_load(&aio_handle(self->aio, call->ref)->op) == OP_FIND_TO_WARM;
}

int
entry_make_way(struct bufmgr *self, struct call *call, file_id file)
{
    if (entry_is_for_warmer(self, call))
        return fail(EINVAL, "%s is in use with other format flags", storage_name(self->storage, file));

    unsigned format = (unsigned) word_load(&self->storage->files[file].format);
    int status = drop_would_lose_pages(self, file) ? -EBUSY : entry_retire(self, call, file);

    if (status != -EBUSY)
        return status;
    return fail(EINVAL,
                "%s is open or cached with other format flags (%s), or as a segmented file of another name; "
                "evict and close it first",
                storage_name(self->storage, file),
                format & PP_POSTGRES                     ? "PP_POSTGRES"
                : format == (PP_SEGMENTED | PP_CHECKSUM) ? "PP_SEGMENTED | PP_CHECKSUM"
                : format == PP_SEGMENTED                 ? "PP_SEGMENTED"
                : format == PP_CHECKSUM                  ? "PP_CHECKSUM"
                                                         : "none");
}

/* `whole` may have been opened through a link, and then its segments lie beside that. In doubt, yes. */
static bool
may_be_segment_of(const struct storage *storage, file_id whole, uint64_t segment, const char *path)
{
    char first[PATH_BYTES];
    char name[PATH_BYTES];
    struct file_facts facts;
    struct file_facts own;

    if (path_facts(storage->dir_fd, path, &facts) < 0 || descriptors_find_name(storage, whole, first) < 0)
        return true;

    int status = path_facts(storage->dir_fd, path_of_segment(name, first, segment), &own);

    return status == 0 ? identity_equal(&own.identity, &facts.identity) : status != -ENOENT;
}

int
entry_check_overlap(struct bufmgr *self, struct call *call, const char *path, bool segmented)
{
    const struct storage *storage = self->storage;
    char name[PATH_BYTES];
    struct file_facts facts;
    size_t stem = path_stem_length(path);
    int status = 0;

    (void) snprintf(name, sizeof name, "%.*s", (int) stem, path);
    if (stem > 0 && path_facts(storage->dir_fd, name, &facts) == 0) {
        file_id whole = file_table_find(storage, &facts.identity);

        if (whole != NO_FILE && (word_load(&storage->files[whole].format) & PP_SEGMENTED) &&
            may_be_segment_of(storage, whole, path_segment_number(path, name), path))
            status = entry_make_way(self, call, whole);
    }
    for (uint64_t segment = 1; status == 0 && segmented &&
                               path_facts(storage->dir_fd, path_of_segment(name, path, segment), &facts) == 0;
         segment++) {
        file_id part = file_table_find(storage, &facts.identity);

        if (part != NO_FILE)
            status = entry_make_way(self, call, part);
    }
    return status;
}

struct choice {
    bool locked_only;
    uint32_t candidates;
    uint64_t rank;
    file_id file;
};

/*
 * Best is the one that was opened longest ago, among those that need no sync; worst, one that a worker is
 * stuck on. One whose sync has failed must be remembered, and is no candidate. Nor can a file leave a log
 * that has failed.
 */
static void
consider(const struct bufmgr *self, struct choice *choice, file_id file)
{
    const struct storage *storage = self->storage;
    const struct file_entry *entry = &storage->files[file];
    uint64_t rank = word_load(&entry->last_opened) | (uint64_t) stall_has_file(storage, file) << 63;

    if (sync_has_failed(storage, file) ||
        (logging_is_bound(self, file) && word_load(&self->wal->state->has_failed)) ||
        (choice->locked_only && word_load(&entry->write_lock) != WRITE_LOCK_HELD))
        return;
    choice->candidates++;
    if (rank < choice->rank)
        rank |= (uint64_t) entry_needs_sync(self, file) << 62;
    if (rank < choice->rank) {
        choice->rank = rank;
        choice->file = file;
    }
}

/* Looks at a few closed entries, going round the table from one call to the next. */
static file_id
choose_to_retire(const struct bufmgr *self, bool locked_only)
{
    struct storage *storage = self->storage;
    struct choice choice = {.locked_only = locked_only, .rank = UINT64_MAX, .file = NO_FILE};
    file_id start = (file_id) word_load(&storage->table->retiring_hand);
    const file_id laps[][2] = {{start, NO_FILE}, {0, start}};

    for (size_t lap = 0; lap < 2; lap++) {
        for (file_id file = laps[lap][0]; choice.candidates < CANDIDATES &&
                                          (file = file_table_next_closed(storage, file)) < laps[lap][1];) {
            consider(self, &choice, file++);
            word_store(&storage->table->retiring_hand, file);
        }
    }
    /* Before giving up, look for one that a worker's death has kept out of the list. */
    for (file_id file = 0; choice.file == NO_FILE && file < storage_entries_used(storage); file++)
        if (storage_in_use(storage, file) && storage_openers(storage, file) == 0)
            consider(self, &choice, file);
    return choice.file;
}

/* If its sync fails, or its I/O hangs, or a stopped backend is in the way, the next try takes another. */
static int
retire_for_room(struct bufmgr *self, struct call *call, file_id file)
{
    int status = entry_retire(self, call, file);

    if (status == -EAGAIN) {
        file_table_note_use(self->storage, file);
        call->blocker = 0;
    }
    return status == -EBUSY ? -EAGAIN : status; /* opened just now */
}

/*
 * The hand has moved on since we asked for that sync. If we followed it, a table of files that all need one
 * would have this one call sync a file in each stretch, all the way round.
 */
static bool
retire_synced(struct bufmgr *self, struct call *call)
{
    bool retired = call->synced != NO_FILE && !entry_needs_sync(self, call->synced) &&
                   entry_retire(self, call, call->synced) == 0;

    call->needs_sync = NO_FILE;
    return retired;
}

int
entry_find_room(struct bufmgr *self, struct call *call, file_id *file)
{
    struct storage *storage = self->storage;
    bool contended = false;

    for (*file = 0; (*file = file_table_next_vacant(storage, *file)) != NO_FILE; ++*file) {
        if (claim_take(self->aio, CLAIM_FILE, *file, call->ref, 0))
            contended = true;
        else if (file_table_confirm_vacant(storage, *file))
            return 0;
    }
    if (entry_is_for_warmer(self, call))
        return contended ? -EAGAIN : fail(EMFILE, "%s: the file table is full", call->paths[0]);
    *file = call->synced;
    if (retire_synced(self, call))
        return 0;
    *file = choose_to_retire(self, false);
    if (*file != NO_FILE)
        return retire_for_room(self, call, *file);
    if (contended)
        return -EAGAIN;
    return fail(EMFILE, "cannot open %s: all %u entries of the file table are in use; %s", call->paths[0],
                self->member->settings.max_files,
                self->member->settings.max_files < MOST_FILES ? "raise max_files" : "close some files");
}

int
entry_give_up_a_lock(struct bufmgr *self, struct call *call)
{
    struct first_error shortage = {0};

    first_error_note(&shortage, -EMFILE);
    if (call->synced != NO_FILE &&
        word_load(&self->storage->files[call->synced].write_lock) == WRITE_LOCK_HELD &&
        retire_synced(self, call))
        return -EAGAIN;

    file_id file = choose_to_retire(self, true);
    int status = file == NO_FILE ? first_error_raise(&shortage) : retire_for_room(self, call, file);

    return status == 0 ? -EAGAIN : status;
}
