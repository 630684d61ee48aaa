/* aio.c - the handles' shared regions: laying them out, joining, and clearing up after a process. */
#include "aio/aio.h"

#include "aio/execute.h"
#include "aio/handle.h"
#include "aio/method.h"
#include "aio/queue.h"
#include "aio/ring.h"

_Static_assert((MAX_BACKENDS + MAX_OWN_SLOTS) * (MAX_IO_CONCURRENCY + 1) < 1 << AIO_INDEX_BITS, "index bits");
_Static_assert(MAX_COMBINE_BYTES < 1 << (AIO_RESULT_BITS - 1), "result bits");

void
aio_layout(struct aio *self, struct layout *layout, struct storage *storage,
           const struct operation *operations, void *context)
{
    const struct settings *settings = &storage->member->settings;
    uint32_t slots = storage->member->slot_count;

    *self = (struct aio){
        .member = storage->member,
        .storage = storage,
        .operations = operations,
        .context = context,
        .slot_handles =
            (uint32_t) min_u64(settings->io_max_concurrency, settings_planned_buffers(settings)) + 1,
        .list_length =
            (uint32_t) min_u64(MAX_COMBINE_BYTES / settings->page_size, settings_planned_buffers(settings)),
    };
    self->handle_count = slots * self->slot_handles;
    self->queue_words = (uint32_t) divide_up(self->handle_count, 64);
    self->handles = layout_region(layout, self->handle_count, sizeof *self->handles);
    self->lists = layout_region(layout, self->handle_count, self->list_length * sizeof *self->lists);
    self->slots = layout_region(layout, slots, sizeof *self->slots);
    self->calls = layout_region(layout, slots, sizeof *self->calls);
    self->claimed_keys = layout_region(layout, slots, sizeof *self->claimed_keys);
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

/* It is posted whatever its state: the process may have taken its bit down, or the duty to post or settle it.
 */
static void
hand_on(struct aio *self, uint32_t index, uint32_t slot)
{
    AO_t word = word_load(&self->handles[index].word);

    if (aio_actor_of(word) == slot && step_back(word) != word)
        handle_pass(self, index, step_back(word));
    if (aio_state_of(word) != AIO_FREE)
        queue_post(self, index, true);
}

/* A backend touches only its own handles, and one other at a time. A worker may have touched any. */
void
aio_reclaim(struct aio *self, uint32_t slot)
{
    bool backend = slot < self->member->max_backends;
    uint32_t first = backend ? slot * self->slot_handles : 0;
    uint32_t end = backend ? first + self->slot_handles : self->handle_count;
    AO_t *helping = &self->slots[slot].helping;

    uring_method_reclaim(self, slot);
    for (uint32_t index = first; index < end; index++)
        hand_on(self, index, slot);
    if (backend)
        hand_on(self, (uint32_t) word_load(helping), slot);
    word_store(helping, first);
}

void
aio_post_queued(struct aio *self)
{
    for (uint32_t index = 0; index < self->handle_count; index++)
        if (aio_state_of(word_load(&self->handles[index].word)) == AIO_QUEUED)
            queue_post(self, index, true);
}
