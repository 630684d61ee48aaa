/* handle.c - the steps of a handle's life. */
#include "aio/handle.h"

#include "aio/call.h"
#include "aio/method.h"
#include "aio/queue.h"
#include "aio/ring.h"
#include "base/error.h"
#include "storage/descriptors.h"

_Static_assert((MAX_BACKENDS + MAX_WORKERS) * (MAX_IO_CONCURRENCY + 1) < 1 << AIO_INDEX_BITS, "index bits");
_Static_assert(MAX_COMBINE_BYTES < 1 << (AIO_RESULT_BITS - 1), "result bits");

enum {
    HELP_MS = 10
};

void
aio_layout(struct aio *self, struct layout *layout, struct storage *storage)
{
    const struct settings *settings = &storage->member->settings;
    uint32_t slots = member_launcher_slot(storage->member);

    *self = (struct aio){
        .member = storage->member,
        .storage = storage,
        .slot_handles = (uint32_t) min_u64(settings->io_max_concurrency, settings->shared_buffers) + 1,
        .list_length = (uint32_t) min_u64(MAX_COMBINE_BYTES / settings->page_size, settings->shared_buffers),
    };
    self->handle_count = slots * self->slot_handles;
    self->queue_words = (uint32_t) divide_up(self->handle_count, 64);
    self->handles = layout_region(layout, self->handle_count, sizeof *self->handles);
    self->lists = layout_region(layout, self->handle_count, self->list_length * sizeof *self->lists);
    self->calls = layout_region(layout, slots, sizeof *self->calls);
    for (int queue = 0; queue < AIO_QUEUES; queue++)
        self->queues[queue] = layout_region(layout, self->queue_words, sizeof(AO_t));
}

void
aio_join(struct aio *self)
{
    self->own_ring = self->rings ? self->rings[self->member->slot] : NULL;
    if (self->own_ring)
        ring_adopt(self->own_ring);
}

const char *
aio_op_name(enum aio_op op)
{
    static const char *const names[AIO_OPS] = {
        [AIO_READ] = "read",
        [AIO_WRITE] = "write",
        [AIO_CLEAN] = "clean",
        [AIO_FLUSH] = "flush",
        [AIO_SYNC] = "sync",
        [AIO_SYNC_DIRECTORIES] = "sync directory",
        [AIO_CHECKPOINT] = "checkpoint",
        [AIO_GROW] = "grow",
        [AIO_EXTEND] = "extend",
        [AIO_TRUNCATE] = "truncate",
        [AIO_EVICT] = "evict",
        [AIO_OPEN] = "open",
        [AIO_RENAME] = "rename",
        [AIO_UNLINK] = "unlink",
        [AIO_SWEEP] = "sweep",
    };

    return op < AIO_OPS ? names[op] : "unknown";
}

/*
 * A truncate or an evict holds its file's readers back from the moment that it is queued, so it must not wait
 * behind syncs: unless the file has segments, when it may need one itself.
 */
static enum aio_queue
choose_queue(const struct aio *self, enum aio_op op, file_id file)
{
    if (op == AIO_TRUNCATE || op == AIO_EVICT)
        return word_load(&self->storage->files[file].format) & PP_SEGMENTED ? QUEUE_FILES : QUEUE_PAGES;
    return op <= AIO_CLEAN ? QUEUE_PAGES : op < AIO_OPEN ? QUEUE_FILES : QUEUE_NAMES;
}

/* Only a slot's own process takes its handles out of FREE, so this needs no atomic update. */
static aio_ref
stage(struct aio *self, uint32_t index, enum aio_op op, file_id file)
{
    struct aio_handle *handle = &self->handles[index];
    AO_t word = word_load(&handle->word);

    handle->starter = self->member->serial;
    AO_int_store(&handle->op, op); /* others look at these three before they know the generation */
    AO_int_store(&handle->queue, choose_queue(self, op, file));
    AO_int_store(&handle->file, file);
    handle->block = 0;
    handle->count = 0;
    handle->bytes = 0;
    word_store(&handle->word, handle_word(word, AIO_STAGED, self->member->slot, 0));
    return aio_ref_of(index, word);
}

int
aio_acquire_first(struct aio *self, enum aio_op op, file_id file, aio_ref *ref)
{
    uint32_t index = self->member->slot * self->slot_handles;
    int status = aio_wait(self, aio_current(self, index), NO_DEADLINE); /* the slot's last occupant's */

    *ref = status == 0 ? stage(self, index, op, file) : 0;
    return status;
}

static uint32_t
next_own_handle(struct aio *self)
{
    self->next_handle = self->next_handle + 1 < self->slot_handles ? self->next_handle + 1 : 1;
    return self->member->slot * self->slot_handles + self->next_handle;
}

int
aio_acquire(struct aio *self, enum aio_op op, file_id file, aio_ref *ref)
{
    bool helped = false;

    /* One lap to find a free handle, and a second that begins by helping the oldest busy one. */
    for (uint32_t step = 1; step < 2 * self->slot_handles; step++) {
        uint32_t index = next_own_handle(self);
        aio_ref current = aio_current(self, index);

        if (self->kept[self->next_handle])
            continue;
        if (step >= self->slot_handles && !helped) {
            helped = true;
            if (aio_wait(self, current, clock_after_ms(HELP_MS)) == -ESHUTDOWN)
                return -ESHUTDOWN;
        }
        if (aio_finished(self, current)) {
            *ref = stage(self, index, op, file);
            return 0;
        }
    }
    return -EAGAIN;
}

void
handle_pass(struct aio *self, uint32_t index, AO_t word)
{
    struct aio_handle *handle = &self->handles[index];

    word_publish(&handle->word, word);
    condvar_broadcast(self->member, &handle->changed, wait_key_of(WAIT_IO, index));
}

bool
handle_take(struct aio *self, uint32_t index, AO_t word, enum aio_state state)
{
    return word_swap_if(&self->handles[index].word, word,
                        handle_word(word, state, self->member->slot, aio_result_of(word)));
}

void
handle_queue(struct aio *self, uint32_t index, AO_t flags)
{
    handle_pass(self, index, handle_word(word_load(&self->handles[index].word), AIO_QUEUED, 0, 0) | flags);
}

/* `op` and `file` may belong to a later generation than `word`. If so, taking the handle fails. */
bool
handle_may_run(const struct aio *self, uint32_t index, AO_t word)
{
    const struct member *member = self->member;
    enum aio_op op = AO_int_load(&self->handles[index].op);
    file_id file = AO_int_load(&self->handles[index].file);

    if (!member_is_backend(member))
        return queue_of(self, index) != QUEUE_NAMES || member->slot == member_file_worker_slot(member) ||
               member->is_heir;
    return op == AIO_READ && !(word & AIO_FOR_WORKERS) && file != NO_FILE &&
           descriptors_may_open(self->storage, file);
}

void
handle_complete(struct aio *self, uint32_t index, int result)
{
    struct aio_handle *handle = &self->handles[index];
    const struct aio_callbacks *callbacks = &self->callbacks[handle->op];
    AO_t word = handle_word(word_load(&handle->word), AIO_COMPLETING, self->member->slot, result);

    /* From here on a death repeats the completion, and not the I/O: pages may already be in use. */
    word_store(&handle->word, word);
    if (member_is_backend(self->member) && handle->starter != self->member->serial && result >= 0)
        member_count(self->member, COUNT_FOREIGN_COMPLETIONS, 1);
    if (callbacks->complete)
        callbacks->complete(callbacks->context, index, result);
    word = (word & ~(AO_t) AIO_FLAGS) + ((AO_t) 1 << AIO_GENERATION_SHIFT);
    handle_pass(self, index, handle_word(word, AIO_FREE, 0, result));
    wake_slot(self->member, aio_owner(self, index), wait_key_of(WAIT_OWN_IO, 0));
}

void
handle_settle(struct aio *self, uint32_t index)
{
    struct aio_handle *handle = &self->handles[index];
    AO_t word = word_load(&handle->word);

    if (aio_state_of(word) != AIO_DONE)
        return;
    if (member_is_backend(self->member) && AO_int_load(&handle->op) != AIO_READ)
        queue_post(self, index, true);
    else if (handle_take(self, index, word, AIO_COMPLETING))
        handle_complete(self, index, aio_result_of(word));
}

void
handle_run(struct aio *self, uint32_t index)
{
    if (self->handles[index].op > AIO_WRITE)
        handle_complete(self, index, call_execute(self, index));
    else
        sync_method_perform(self, index, false);
}

void
aio_abandon(struct aio *self, aio_ref ref)
{
    uint32_t index = aio_index(ref);
    AO_t word = word_load(&self->handles[index].word);
    enum aio_state state = aio_state_of(word);

    if (aio_ref_of(index, word) == ref &&
        (state == AIO_STAGED || (state == AIO_QUEUED && handle_take(self, index, word, AIO_STAGED))))
        handle_complete(self, index, -ECANCELED);
}

/* Where a handle goes if the process named in its word is gone. */
static AO_t
step_back(AO_t word)
{
    switch (aio_state_of(word)) {
    case AIO_STAGED:
        return handle_word(word, AIO_DONE, 0, -ECANCELED);
    case AIO_RUNNING:
        return handle_word(word, AIO_QUEUED, 0, 0);
    case AIO_COMPLETING:
        return handle_word(word, AIO_DONE, 0, aio_result_of(word));
    default:
        return word;
    }
}

void
aio_reclaim(struct aio *self, uint32_t slot)
{
    uring_method_take_back(self, slot);
    for (uint32_t index = 0; index < self->handle_count; index++) {
        AO_t word = word_load(&self->handles[index].word);
        bool acting = aio_actor_of(word) == slot && step_back(word) != word;

        if (aio_state_of(word) == AIO_FREE)
            continue;
        if (acting)
            handle_pass(self, index, step_back(word));
        /* A worker may have taken any hint down with it, and any process the duty to settle what it reaped.
         */
        if (acting || aio_owner(self, index) == slot || slot >= self->member->max_backends ||
            aio_state_of(word) == AIO_DONE)
            queue_post(self, index, true);
    }
}
