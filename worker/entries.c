/* entries.c - the file worker's steps for emptying entries of the file table. */
#include "worker/entries.h"

#include "bufmgr/drop.h"
#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/sync.h"
#include "storage/write_lock.h"

#include <string.h>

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
        status = call_claim(self->aio, call, file);
    if (status == 0)
        status = check_closed(self, file);
    return status < 0 ? status : drop_prepare(self, call, file, 0);
}

void
entry_discard(struct bufmgr *self, file_id file)
{
    drop_from(self, file, 0);
    storage_retire(self->storage, file);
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

int
entry_make_way(struct bufmgr *self, struct call *call, file_id file)
{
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

int
entry_check_overlap(struct bufmgr *self, struct call *call, const char *path, bool segmented)
{
    const struct storage *storage = self->storage;
    char name[PATH_BYTES];
    struct file_facts facts;
    char *dot = strrchr(path_of_segment(name, path, 0), '.');
    int status = 0;

    if (dot)
        *dot = '\0';
    if (dot && path_segment_number(path, name) && path_facts(storage->dir_fd, name, &facts) == 0) {
        file_id whole = storage_find(storage, &facts.identity);

        if (whole != NO_FILE && (word_load(&storage->files[whole].format) & PP_SEGMENTED))
            status = entry_make_way(self, call, whole);
    }
    for (uint64_t segment = 1; status == 0 && segmented &&
                               path_facts(storage->dir_fd, path_of_segment(name, path, segment), &facts) == 0;
         segment++) {
        file_id part = storage_find(storage, &facts.identity);

        if (part != NO_FILE)
            status = entry_make_way(self, call, part);
    }
    return status;
}

/* One that needs no sync comes before one that does. One whose sync has failed must be remembered. */
static file_id
choose_to_retire(const struct bufmgr *self)
{
    const struct storage *storage = self->storage;
    const uint64_t costly = (uint64_t) 1 << 63;
    uint64_t best_rank = UINT64_MAX;
    file_id best = NO_FILE;

    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        uint64_t rank = word_load(&storage->files[file].last_opened);

        if (rank >= best_rank || storage_openers(storage, file) > 0 || sync_has_failed(storage, file))
            continue;
        rank |= entry_needs_sync(self, file) ? costly : 0;
        if (rank < best_rank) {
            best_rank = rank;
            best = file;
        }
    }
    return best;
}

int
entry_find_room(struct bufmgr *self, struct call *call, file_id *file)
{
    *file = storage_free_entry(self->storage);
    if (*file != NO_FILE)
        return 0;
    *file = choose_to_retire(self);
    if (*file == NO_FILE)
        return fail(EMFILE, "cannot open %s: all %u entries of the file table are in use; raise max_files",
                    call->paths[0], self->member->settings.max_files);

    int status = entry_retire(self, call, *file);

    /* If its sync fails, or a stopped backend is in the way, the next try takes another. */
    if (status == -EAGAIN)
        word_store(&self->storage->files[*file].last_opened, word_add(&self->storage->table->clock, 1));
    return status == -EBUSY ? -EAGAIN : status; /* opened just now: choose another */
}
