/* open_file.c - a backend's handle on a file. */
#include "bufmgr/open_file.h"

#include "bufmgr/async.h"
#include "bufmgr/reopen.h"
#include "storage/no_fd.h"
#include "storage/umask.h"

#include <stdlib.h>

/* Learning the umask costs more than a second call does, and most opens with PP_CREATE find the file there.
 */
static int
call_open(struct bufmgr *self, const char *path, unsigned flags)
{
    struct request open = {
        OP_OPEN, NO_FILE, flags & ~PP_CREATE, .path = path, .sync_op = OP_SYNC, .has_choice_of_syncs = true};
    int status = call_make(self->aio, &open);

    if (status != -ENOENT || !(flags & PP_CREATE))
        return status;
    if (self->follow)
        return fail(EROFS, "%s: the writer has no such logged file, and a follower cannot create one", path);
    open.flags = flags;
    open.amount = umask_of_caller();
    return call_make(self->aio, &open);
}

static int
find(struct bufmgr *self, const char *path, unsigned flags, struct found_entry *found)
{
    if (!self->follow && reopen_find(self, path, flags, found))
        return 0;

    const struct call *call = call_of(self->aio, self->member->slot);
    int status = call_open(self, path, flags);

    *found = (struct found_entry){call->subject, call->answer};
    return status;
}

/*
 * Whoever finds the entry, the backend marks it open itself, so that the mark is one write in its own name.
 * The file worker claims an entry and then counts its openers; we mark it and then look for a claim.
 */
static int
find_and_mark(struct bufmgr *self, const char *path, unsigned flags, file_id *id)
{
    for (;;) {
        struct found_entry found;
        int status = find(self, path, flags, &found);

        if (status < 0)
            return status;
        *id = found.file;
        storage_note_open(self->storage, *id);
        status = call_await_holder(self->aio, *id, HOLD_PINS);
        if (status == 0 && word_load(&self->storage->files[*id].generation) == found.generation)
            return 0;
        storage_note_close(self->storage, *id);
        if (status < 0)
            return status;
    }
}

int
open_file_set_logging(struct pp_file *file)
{
    struct bufmgr *self = file->bufmgr;
    struct request request = {.op = OP_SET_LOGGING, .file = file->id, .flags = file->flags & PP_LOGGED};

    return self->member->listens ? async_pursue_call(self, &request) : call_make(self->aio, &request);
}

static bool
agrees_on_logging(const struct pp_file *file)
{
    return word_load(&file->entry->is_logged) == ((file->flags & PP_LOGGED) != 0);
}

static bool
is_ready_to_write(const struct pp_file *file)
{
    return agrees_on_logging(file) &&
           (!(file->flags & PP_LOGGED) ||
            (word_load(&file->entry->binding) == FILE_BOUND && word_load(&file->bufmgr->wal->own->has_ring)));
}

/* The worker that changes a file's logging claims it and then looks for writers. We do it the other way
 * round. */
static int
become_writer(struct pp_file *file)
{
    struct storage *storage = file->bufmgr->storage;
    int status = 0;

    while (status == 0 && (is_ready_to_write(file) || (status = open_file_set_logging(file)) == 0)) {
        storage_add_writer(storage, file->id);
        status = call_await_holder(file->bufmgr->aio, file->id, HOLD_LOGGING);
        file->is_writer = status == 0 && agrees_on_logging(file);
        if (file->is_writer)
            break;
        storage_drop_writer(storage, file->id);
    }
    return status;
}

int
open_file_open(struct bufmgr *self, const char *path, unsigned flags, struct pp_file **file)
{
    struct pp_file *made = malloc(sizeof *made);
    file_id id = NO_FILE;
    int status = made ? find_and_mark(self, path, flags, &id) : fail_os(ENOMEM, "cannot open %s", path);

    if (status < 0) {
        free(made);
        return status;
    }
    *made = (struct pp_file){
        .bufmgr = self,
        .entry = &self->storage->files[id],
        .first_tag = tag_of(id, 0),
        .id = id,
        .flags = flags,
        .next = self->files,
        .previous = &self->files,
    };
    if (self->files)
        self->files->previous = &made->next;
    self->files = made;

    status = flags & PP_NO_FD ? no_fd_add(&made->entry->identity) : 0;
    if (status == 0 && !(flags & PP_RDONLY))
        status = become_writer(made);
    if (status < 0)
        open_file_close(made);
    else
        *file = made;
    return status;
}

void
open_file_close(struct pp_file *file)
{
    if (file->is_writer)
        storage_drop_writer(file->bufmgr->storage, file->id);
    storage_note_close(file->bufmgr->storage, file->id);
    *file->previous = file->next;
    if (file->next)
        file->next->previous = file->previous;
    free(file);
}

void
open_file_free_all(struct bufmgr *self)
{
    for (struct pp_file *file = self->files, *next; file; file = next) {
        next = file->next;
        free(file);
    }
    self->files = NULL;
}
