/* follower_files.c - keeps a follower's file table in line with the bucket's files. */
#include "worker/follower.h"

#include "bufmgr/drop.h"
#include "storage/file_table.h"
#include "worker/entries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct bucket_head) <= MOMENT_SOURCE_BYTES, "a moment keeps its HEAD");

static struct file_identity
identity_of(const struct trail_state *state, uint64_t id)
{
    return (struct file_identity){.inode = id, .incarnation = state->head.seal.history};
}

/* ---- Calls ---- */

/* A bucket's names have no link, ".", ".." or empty part. */
static int
spell_plainly(const char *path, char plain[PATH_BYTES])
{
    size_t used = 0;

    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");

        if (length == 2 && strncmp(part, "..", length) == 0) {
            if (used == 0)
                return path_fail_open(EXDEV, path);
            while (used > 0 && plain[--used] != '/')
                continue;
        } else if (length != 1 || *part != '.') {
            used += (size_t) snprintf(plain + used, PATH_BYTES - used, "%s%.*s", used ? "/" : "",
                                      (int) length, part);
        }
        part += length;
    }
    plain[used] = '\0';
    return 0;
}

static int
check_format(const struct bufmgr *self, const struct call *call, const struct bucket_format *format)
{
    if (format->page_bytes != self->page_bytes)
        return fail(EINVAL, "%s has pages of another size; restart the follower with page_size=%ukB",
                    call->paths[0], format->page_bytes >> 10);
    if ((call->flags & PP_POSTGRES) || ((call->flags & PP_CHECKSUM) && !format->has_checksums))
        return fail(EINVAL, "%s was not written with %s", call->paths[0],
                    call->flags & PP_POSTGRES ? "PP_POSTGRES" : "PP_CHECKSUM");
    return 0;
}

/* An entry has no format flags: a bucket has no segments, and checks each page itself. */
static int
open_file(struct bufmgr *self, struct trail_state *shown, struct call *call)
{
    char path[PATH_BYTES];
    int status = spell_plainly(call->paths[0], path);
    const struct manifest_name *name = status < 0 ? NULL : manifest_find_name(&shown->manifest, path);

    if (status == 0 && !name)
        return fail_os(ENOENT, "cannot open %s among the writer's logged files", call->paths[0]);
    if (status < 0 || (status = check_format(self, call, &name->file->format)) < 0)
        return status;

    struct file_survey survey = {{.identity = identity_of(shown, name->file->id), .bytes = name->file->bytes},
                                 1};
    file_id file = file_table_find(self->storage, &survey.facts.identity);

    if (file != NO_FILE && word_load(&self->followed_files[file].is_gone))
        return (status = entry_retire(self, call, file)) < 0 ? status : -EAGAIN;
    if (file == NO_FILE) {
        if ((status = entry_find_room(self, call, &file)) < 0)
            return status;
        word_store(&self->followed_files[file].is_gone, false);
        file_table_enter(self->storage, file, path, 0, &survey);
    }
    file_table_adopt_name(self->storage, file, path);
    file_table_note_use(self->storage, file);
    call->subject = file;
    call->answer = word_load(&self->storage->files[file].generation);
    return 0;
}

static int
evict_file(struct bufmgr *self, struct call *call)
{
    int status = claim_owner(self->aio, CLAIM_FILE, call->file) == call->ref
                     ? drop_prepare(self, call, call->file, 0)
                     : -EAGAIN;

    if (status == 0)
        drop_clean_pages(self, call->file);
    return status;
}

/* A sweep has nothing to do: no entry holds disk space here. */
int
follower_call(struct bufmgr *self, struct trail_state *shown, uint32_t handle)
{
    struct call *call = call_of(self->aio, aio_owner(self->aio, handle));
    aio_op op = self->aio->handles[handle].op;

    return op == OP_OPEN ? open_file(self, shown, call) : op == OP_EVICT ? evict_file(self, call) : 0;
}

/* ---- Steps ---- */

struct change {
    struct bufmgr *bufmgr;
    struct trail *trail;
};

/* The byte from which the file has lost what it had, or UINT64_MAX. */
static uint64_t
cut_of(const struct change *change, file_id file)
{
    const struct trail *trail = change->trail;

    return trail->jumps ? 0 : overlay_least_bytes(&trail->next.overlay, follower_id_of(change->bufmgr, file));
}

static bool
is_cut(void *arg, page_tag tag)
{
    const struct change *change = arg;

    return (tag_block(tag) + 1) << change->bufmgr->page_shift > cut_of(change, tag_file(tag));
}

static bool
patch(void *arg, page_tag tag, char *page)
{
    const struct change *change = arg;
    struct trail_state *next = &change->trail->next;
    uint64_t id = follower_id_of(change->bufmgr, tag_file(tag));

    if (change->trail->jumps || overlay_replaces(&next->overlay, id))
        return false;
    overlay_apply(&next->overlay, (struct overlay_key){id, tag_block(tag)}, cut_of(change, tag_file(tag)),
                  fetch_find_file(next, id)->format.has_checksums, page);
    return true;
}

static size_t
list_files(const struct change *change, struct step_file *files)
{
    const struct storage *storage = change->bufmgr->storage;
    struct trail_state *next = &change->trail->next;
    size_t count = 0;

    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        const struct file_entry *entry = &storage->files[file];

        if (!storage_in_use(storage, file) || word_load(&change->bufmgr->followed_files[file].is_gone))
            continue;

        const struct manifest_file *found = entry->identity.incarnation == next->head.seal.history
                                                ? fetch_find_file(next, entry->identity.inode)
                                                : NULL;

        if (!found)
            files[count++] = (struct step_file){file, STEP_FILE_GONE, true};
        else if (change->trail->jumps || overlay_changes(&next->overlay, found->id))
            files[count++] =
                (struct step_file){file, found->bytes, cut_of(change, file) < word_load(&entry->bytes)};
    }
    return count;
}

static size_t
list_tags(const struct change *change, page_tag *tags)
{
    const struct trail_state *next = &change->trail->next;
    const struct overlay *overlay = &next->overlay;
    size_t count = 0;

    for (const struct overlay_cell *cell = overlay->cells; cell < overlay->cells + overlay->cell_count;
         cell++) {
        struct file_identity identity = identity_of(next, cell->key.file);
        file_id file = cell->key.file && cell->key.block != OVERLAY_FILE
                           ? file_table_find(change->bufmgr->storage, &identity)
                           : NO_FILE;

        if (file != NO_FILE && !word_load(&change->bufmgr->followed_files[file].is_gone))
            tags[count++] = tag_of(file, cell->key.block);
    }
    return count;
}

int
follower_step(struct bufmgr *self, struct step_tries *tries, struct trail *trail)
{
    const struct bucket_head *head = &trail->next.head;
    struct change change = {self, trail};
    struct moment moment = {.mark = head->mark, .gap_count = head->gap_count};
    struct step_file *files = calloc(storage_entries_used(self->storage) + 1, sizeof *files);
    page_tag *tags = calloc(trail->next.overlay.cells_used + 1, sizeof *tags);

    memcpy(moment.gaps, head->gaps, sizeof moment.gaps);
    memcpy(moment.source, head, sizeof *head);

    int status = files && tags ? step_try(self, tries,
                                          &(struct step){&moment, files, list_files(&change, files), tags,
                                                         list_tags(&change, tags), &change, is_cut, patch})
                               : fail_os(ENOMEM, "cannot list what has changed");

    free(files);
    free(tags);
    return status;
}
