/* inspect.c - looks at a running pool through a read-only mapping. */
#include "proc/inspect.h"

#include "bufmgr/deadlock.h"
#include "bufmgr/edit_log.h"
#include "proc/check.h"
#include "proc/protocol.h"
#include "proc/stats.h"
#include "storage/sync.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int) INSPECT_PATH_BYTES == (int) PATH_BYTES, "a name must fit in a file_info");

struct inspector {
    struct pool pool;
    struct ucred launcher;
};

int
inspect_open(const char *dir, struct inspector **inspector)
{
    struct inspector *self = calloc(1, sizeof *self);
    struct conversation conversation;
    struct segment segment;

    *inspector = NULL;
    if (!self)
        return fail_os(ENOMEM, "cannot inspect the pool");

    int status = protocol_order(&conversation, dir, ORDER_INSPECT);

    if (status == 0 && (status = segment_map(&segment, conversation.fds[0], false)) == 0 &&
        pool_bind(&self->pool, &segment) < 0)
        status = protocol_fail_mismatch(conversation.release, PP_VERSION);
    self->launcher = conversation.launcher;
    protocol_hang_up(&conversation);
    if (status < 0)
        inspect_close(self);
    else
        *inspector = self;
    return status;
}

void
inspect_close(struct inspector *inspector)
{
    if (inspector)
        segment_unmap(&inspector->pool.segment);
    free(inspector);
}

void
inspect_pool(struct inspector *inspector, struct pool_info *info)
{
    const struct pool *pool = &inspector->pool;
    const struct member *member = &pool->member;
    const struct bufmgr *bufmgr = &pool->bufmgr;
    uint64_t page_bytes = (uint64_t) bufmgr_span(bufmgr) * bufmgr->page_bytes;
    uint64_t bytes = pool_memory_bytes(pool);

    *info = (struct pool_info){
        .launcher_pid = inspector->launcher.pid ? inspector->launcher.pid : INSPECT_NOBODY,
        .open = member_pool_open(member),
        .settings = *member->in_force,
        .huge_pages = pool->header->huge_pages,
        .segment_bytes = bytes,
        .overhead_bytes = bytes - page_bytes - member->max_backends * edit_log_stride(bufmgr),
        .uptime_ms = (clock_now() - pool->header->started_ns) / NS_PER_MS,
        .slots = member_launcher_slot(member),
        .all_slots = member->slot_count,
        .handles = pool->aio.handle_count,
    };
}

struct settings_report
inspect_settings(struct inspector *inspector)
{
    return inspector->pool.header->report;
}

bool
inspect_remote(struct inspector *self, struct remote_info *info)
{
    enum remote_role role = remote_role_of(&self->pool.member.settings);

    *info = (struct remote_info){.role = remote_role_name(role)};
    memcpy(info->last_error, self->pool.remote->last_error.message, sizeof info->last_error - 1);
    return role != REMOTE_NONE;
}

bool
inspect_stat(struct inspector *inspector, size_t index, struct stat_info *info)
{
    return stats_get(&inspector->pool, index, info);
}

bool
inspect_file(struct inspector *inspector, uint32_t file, struct file_info *info)
{
    const struct storage *storage = &inspector->pool.storage;

    if (!storage_in_use(storage, file))
        return false;
    path_of_segment(info->path, storage_name(storage, file), 0);
    info->format = (unsigned) word_load(&storage->files[file].format);
    info->bytes = word_load(&storage->files[file].bytes);
    info->openers = storage_openers(storage, file);
    info->is_logged = word_load(&storage->files[file].is_logged);
    return true;
}

static uint32_t
slots_used(const struct pool *pool)
{
    return (uint32_t) word_load(&pool->member.roster->slots_used);
}

bool
inspect_buffer(struct inspector *inspector, uint32_t buffer, struct buffer_info *info)
{
    const struct bufmgr *bufmgr = &inspector->pool.bufmgr;
    const struct descriptor *descriptor = bufmgr_descriptor(bufmgr, buffer);
    page_tag tag = word_load(&descriptor->tag);
    AO_t state = word_load(&descriptor->state);
    bool pinned = bufmgr_is_pinned(bufmgr, buffer);

    if (!tag || !(pinned || (state & (BUFFER_VALID | BUFFER_IO))))
        return false;
    info->file = tag_file(tag);
    info->block = tag_block(tag);
    info->valid = state & BUFFER_VALID;
    info->dirty = state & BUFFER_DIRTY;
    info->reading = state & BUFFER_READING;
    info->writing = state & BUFFER_WRITING;
    info->usage = AO_char_load(&descriptor->usage.count);
    info->exclusive_slot = (int) lwlock_owner(&descriptor->lock) - 1;
    info->pin_count = 0;
    for (uint32_t slot = 0; pinned && slot < slots_used(&inspector->pool); slot++)
        if (holders_include(&bufmgr->holders, buffer, HOLDS_PIN, slot))
            info->pinned_by[info->pin_count++] = (uint16_t) slot;
    return true;
}

static int
handle_holder(AO_t word)
{
    enum aio_state state = aio_state_of(word);

    return state == AIO_FREE || state == AIO_QUEUED || state == AIO_DONE ? INSPECT_NOBODY
                                                                         : (int) aio_actor_of(word);
}

static int
holder_of_wait(const struct pool *pool, wait_key key)
{
    const struct storage *storage = &pool->storage;
    uint32_t id = (uint32_t) key;

    switch (wait_key_kind(key)) {
    case WAIT_SYNC_LOCK:
        return (int) lwlock_owner(sync_lock_of(storage, id)) - 1;
    case WAIT_WAL_LOCK:
        return (int) lwlock_owner(&pool->wal.state->lock) - 1;
    case WAIT_LOG:
        return (int) member_wal_writer_slot(&pool->member);
    case WAIT_RING:
        return (int) word_load(&pool->aio.slots[id].reaper) - 1;
    case WAIT_IO:
        return handle_holder(word_load(&pool->aio.handles[id].word));
    default:
        return INSPECT_NOBODY;
    }
}

bool
inspect_process(struct inspector *inspector, uint32_t slot, struct process_info *info)
{
    static const char *const wait_names[] = {
        [WAIT_CONTENT_LOCK] = "content lock",
        [WAIT_READERS] = "readers",
        [WAIT_EDIT] = "content lock",
        [WAIT_PINS] = "pins",
        [WAIT_SYNC_LOCK] = "sync lock",
        [WAIT_OWN_IO] = "io",
        [WAIT_IO] = "io",
        [WAIT_RING] = "io",
        [WAIT_WAL_LOCK] = "checkpoint",
        [WAIT_LOG] = "log",
        [WAIT_PUBLISHED] = "object store",
        [WAIT_LOG_ROOM] = "room in the log",
    };
    const struct pool *pool = &inspector->pool;
    enum role role = (enum role) word_load(&pool->member.slots[slot].role);
    wait_key key = word_load(&pool->member.waits[slot]);
    enum wait_kind kind = wait_key_kind(key);

    *info = (struct process_info){
        .pid = (pid_t) word_load(&pool->member.slots[slot].pid),
        .role = member_role_name(role),
        .is_backend = slot < pool->member.max_backends,
        .waits_for = kind <= WAIT_PUBLISHED ? wait_names[kind] : NULL,
        .wait_buffer = INSPECT_NOBODY,
        .wait_file = INSPECT_NOBODY,
        .holder_slot = holder_of_wait(pool, key),
    };
    if (wait_is_for_page(key)) {
        if (bufmgr_is_end(&pool->bufmgr, (buffer_id) key))
            info->wait_file = bufmgr_file_of(&pool->bufmgr, (buffer_id) key);
        else
            info->wait_buffer = (buffer_id) key;
        info->blocker_count = deadlock_find_blockers(&pool->bufmgr, slot, info->blockers);
        info->holder_slot = info->blocker_count > 0 ? info->blockers[0] : INSPECT_NOBODY;
    } else if (info->holder_slot != INSPECT_NOBODY) {
        info->blockers[info->blocker_count++] = (uint16_t) info->holder_slot;
    }
    if (role == ROLE_ATTACHED && info->pid == 0)
        info->pid = INSPECT_NOBODY;
    if (role <= ROLE_LEFT || role == ROLE_LAUNCHER || info->pid == 0)
        return false;
    for (buffer_id buffer = 0; info->is_backend && buffer < bufmgr_span(&pool->bufmgr); buffer++)
        info->pins += holders_include(&pool->bufmgr.holders, buffer, HOLDS_PIN, slot);
    return true;
}

bool
inspect_io(struct inspector *inspector, uint32_t handle, struct io_info *info)
{
    static const char *const state_names[8] = {"free",    "staged", "queued",     "running",
                                               "in ring", "done",   "completing", "unknown"};
    const struct aio *aio = &inspector->pool.aio;
    const struct aio_handle *entry = &aio->handles[handle];
    AO_t word = word_load(&entry->word);
    file_id file = AO_int_load(&entry->file);

    *info = (struct io_info){
        .operation = aio_operation(aio, handle)->name,
        .state = state_names[aio_state_of(word)],
        .started_by = (int) (handle / aio->slot_handles),
        .held_by = handle_holder(word),
        .file = file == NO_FILE ? INSPECT_NOBODY : (int64_t) file,
        .block = entry->block,
        .blocks = entry->count,
    };
    return aio_state_of(word) != AIO_FREE;
}

unsigned
inspect_check(struct inspector *inspector, inspect_report_fn *report, void *arg)
{
    return check_pool(&inspector->pool, report, arg);
}
