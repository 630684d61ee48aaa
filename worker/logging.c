/* logging.c - takes files into the write-ahead log and out of it. */
#include "worker/logging.h"

#include "bufmgr/writeback.h"
#include "storage/descriptors.h"
#include "storage/sync.h"
#include "wal/append.h"
#include "wal/await.h"
#include "wal/catalog.h"
#include "wal/start.h"
#include "worker/calls.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    PHASE_SWITCHING = 1,
    ROOM_PAUSE_MS = 5
};

/* We raise our flag and then look at the gate. The last checkpoint comes after the gate, and looks at the
 * flags. */
int
logging_enter(struct bufmgr *self, struct call *call)
{
    if (word_load(&call->logs) && word_load(&call->phase))
        return 0;
    word_publish(&call->logs, true);
    if (aio_operation(self->aio, aio_index(call->ref))->needs_open_pool && !member_pool_open(self->member))
        return member_fail_closed(self->member);

    int status = wal_start(self->wal);

    if (status < 0 || word_load(&self->wal->state->closed) || (status = wal_check(self->wal)) < 0)
        return status;
    call->pause_ms = ROOM_PAUSE_MS;
    return room_check_for_worker(self->wal);
}

bool
logging_is_listed(const struct bufmgr *self, const char *path, bool follow)
{
    char resolved[PATH_BYTES];

    return word_load(&self->wal->state->has_catalog) &&
           path_resolve(self->storage->dir_fd, path, follow, resolved) == 0 &&
           catalog_has(self->storage->dir_fd, resolved);
}

static int
check_is_users(const char *path)
{
    if (strncmp(path, WAL_DIRECTORY "/", sizeof WAL_DIRECTORY) == 0 ||
        strncmp(path, WAL_CHECKPOINT_NAME, strlen(WAL_CHECKPOINT_NAME)) == 0)
        return fail(EINVAL, "%s is part of the write-ahead log", path);
    return 0;
}

static struct wal_file
format_of(const struct bufmgr *self, AO_t flags)
{
    uint64_t segment_bytes = storage_segment_pages_for(self->storage, PP_SEGMENTED) << self->page_shift;

    return (struct wal_file){.segment_bytes = flags & PP_SEGMENTED ? segment_bytes : 0,
                             .has_checksums = (flags & PP_CHECKSUM) != 0,
                             .page_bytes = self->page_bytes};
}

/* As describe() will have it. */
static int
name_new_file(const struct bufmgr *self, const struct call *call, char path[PATH_BYTES])
{
    return call->flags & PP_SEGMENTED ? path_resolve(self->storage->dir_fd, call->paths[0], false, path)
                                      : path_resolve_new(self->storage->dir_fd, call->paths[0], path);
}

int
logging_prepare_creation(struct bufmgr *self, struct call *call)
{
    struct wal_file described = format_of(self, call->flags);
    int status = name_new_file(self, call, described.path);

    if (status < 0 || (status = check_is_users(described.path)) < 0 ||
        (status = logging_enter(self, call)) < 0 || (status = wal_await(self->wal, wal_mark(self->wal))) < 0)
        return status;
    return catalog_add(self->storage->dir_fd, &described);
}

void
logging_undo_creation(const struct bufmgr *self, const struct call *call)
{
    char path[PATH_BYTES];

    if (name_new_file(self, call, path) == 0)
        logging_forget_free_name(self, path);
}

int
logging_forget_free_name(const struct bufmgr *self, const char *path)
{
    int dir_fd = self->storage->dir_fd;
    char resolved[PATH_BYTES];
    struct stat found;

    if (!logging_is_listed(self, path, false) || path_resolve(dir_fd, path, false, resolved) < 0 ||
        fstatat(dir_fd, resolved, &found, 0) == 0 || errno != ENOENT)
        return 0;
    return catalog_remove(dir_fd, resolved);
}

/* A segmented file's other segments lie beside the name that it was opened by, even if that is a link. */
static int
describe(const struct bufmgr *self, file_id file, struct wal_file *described)
{
    const struct storage *storage = self->storage;
    const struct file_entry *entry = &storage->files[file];
    AO_t format = word_load(&entry->format);
    char path[PATH_BYTES];
    int status = descriptors_find_name(storage, file, path);

    *described = format_of(self, format);
    described->identity = wal_identity_of(&entry->identity);
    described->changed_ns = word_load(&entry->outside.own_ctime_ns);
    described->synced_bytes = word_load(&entry->disk_bytes);
    return status < 0 ? status
                      : path_resolve(storage->dir_fd, path, !(format & PP_SEGMENTED), described->path);
}

/* We have the claim, so the flush must find no growing left to ask for. */
static int
write_and_sync(struct bufmgr *self, file_id file)
{
    int status = writeback_grow_claimed(self, file, UINT64_MAX);

    if (status == 0)
        status = writeback_file(self, file);
    return status < 0 ? status : sync_file(self->storage, file, true);
}

/* Nobody can commit to it meanwhile. Whatever was done to it outside the pool is synced too. */
static int
bind(struct bufmgr *self, file_id file)
{
    struct file_entry *entry = &self->storage->files[file];
    struct wal_file described;

    if (word_load(&entry->binding) == FILE_BOUND)
        return 0;

    int status = logging_is_bound(self, file) ? logging_unbind(self, file) : 0;

    word_store(&entry->never_synced, true);
    if (status < 0 || (status = write_and_sync(self, file)) < 0 ||
        (status = describe(self, file, &described)) < 0 || (status = check_is_users(described.path)) < 0 ||
        (status = catalog_add(self->storage->dir_fd, &described)) < 0)
        return status;
    word_store(&entry->is_logged, true);
    *wal_binding(self->wal, file) = described;
    word_store(&entry->binding, FILE_IN_DOUBT);
    status =
        append_record_and_await(self->wal,
                                (struct wal_record){WAL_BIND, .number = (uint16_t) file,
                                                    wal_file_length(&described), word_load(&entry->bytes)},
                                &described);
    word_store(&entry->binding, status == 0 ? FILE_BOUND : FILE_UNBOUND);
    return status;
}

int
logging_prepare(struct bufmgr *self, struct call *call)
{
    if (!word_load(&self->storage->files[call->file].is_logged))
        return 0;

    int status = logging_enter(self, call);

    return status < 0 ? status : bind(self, call->file);
}

static int
note_unbinding(struct bufmgr *self, file_id file, enum wal_stage stage, struct wal_file *described)
{
    struct file_entry *entry = &self->storage->files[file];
    struct wal_record record = {WAL_UNBIND, stage, (uint16_t) file, wal_file_length(described), 0};

    described->changed_ns = word_load(&entry->outside.own_ctime_ns);
    word_swap_if(&entry->binding, FILE_BOUND, FILE_IN_DOUBT);
    return word_load(&self->wal->state->closed) ? 0 : append_record_and_await(self->wal, record, described);
}

int
logging_unbind(struct bufmgr *self, file_id file)
{
    struct wal_file described = *wal_binding(self->wal, file);
    int status = note_unbinding(self, file, WAL_DONE, &described);

    word_store(&self->storage->files[file].binding, FILE_UNBOUND);
    return status;
}

int
logging_end_doubt(struct bufmgr *self, struct call *call, file_id file)
{
    if (file == NO_FILE || word_load(&self->storage->files[file].binding) != FILE_IN_DOUBT)
        return 0;

    int status = logging_enter(self, call);

    return status < 0 ? status : logging_unbind(self, file);
}

int
logging_sync_and_unbind(struct bufmgr *self, struct call *call, file_id file)
{
    if (!logging_is_bound(self, file))
        return 0;

    int status = logging_enter(self, call);

    return status < 0 || (status = write_and_sync(self, file)) < 0 ? status : logging_unbind(self, file);
}

/* It may be listed under the name by which it was bound, which need not be the one that it was last opened
 * by. */
static int
stop_logging(struct bufmgr *self, file_id file)
{
    struct file_entry *entry = &self->storage->files[file];
    bool is_bound = logging_is_bound(self, file);
    struct wal_file described = *wal_binding(self->wal, file);
    int status = is_bound ? write_and_sync(self, file) : describe(self, file, &described);

    if (status < 0 || (status = note_unbinding(self, file, WAL_FORGOTTEN, &described)) < 0)
        return status;
    word_store(&entry->binding, FILE_UNBOUND);
    if ((status = catalog_remove(self->storage->dir_fd, described.path)) == 0)
        word_store(&entry->is_logged, false);
    return status;
}

int
run_set_logging(void *context, struct call *call)
{
    struct bufmgr *self = context;
    file_id file = call->file;
    bool wanted = call->flags & PP_LOGGED;
    bool is_logged = word_load(&self->storage->files[file].is_logged);

    if (!wanted && !is_logged)
        return 0;
    if (wanted != is_logged && !word_load(&call->phase) && storage_has_writers(self->storage, file))
        return fail(EINVAL, "%s is open for writing %s PP_LOGGED, and all its writers must agree on that",
                    storage_name(self->storage, file), is_logged ? "with" : "without");

    int status = logging_enter(self, call);

    if (status < 0 ||
        (wanted && (status = wal_back_ring(self->wal, aio_owner(self->aio, aio_index(call->ref)))) < 0))
        return status;
    word_store(&call->phase, PHASE_SWITCHING);
    return wanted ? bind(self, file) : stop_logging(self, file);
}

int
run_make_log_room(void *context, uint32_t handle)
{
    (void) handle;
    return room_make(((struct bufmgr *) context)->wal);
}

/* Growth commutes with every commit, so there is no need to wait for it. */
int
logging_note_growth(struct bufmgr *self, file_id file, uint64_t bytes)
{
    struct wal_record record = {WAL_GROW, .number = (uint16_t) file, .value = bytes};

    return logging_is_bound(self, file) ? append_record(self->wal, record, NULL) : 0;
}

int
logging_note_truncate(struct bufmgr *self, file_id file, enum wal_stage stage, uint64_t bytes)
{
    struct wal_record record = {WAL_TRUNCATE, stage, (uint16_t) file, .value = bytes};

    return logging_is_bound(self, file) ? append_record_and_await(self->wal, record, NULL) : 0;
}
