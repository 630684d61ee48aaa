/* queue.c - the submission queues. */
#include "aio/queue.h"

static AO_t
bit_of(uint32_t index)
{
    return (AO_t) 1 << index % 64;
}

/* The background writer takes no flush or sync, so there is always someone to read and write pages. */
bool
queue_is_served_by(const struct member *member, uint32_t slot, enum aio_queue queue)
{
    switch (member_worker_role(member, slot)) {
    case ROLE_IO_WORKER:
        return queue != QUEUE_NAMES;
    case ROLE_BACKGROUND_WRITER:
        return queue == QUEUE_PAGES;
    case ROLE_FILE_WORKER:
        return queue == QUEUE_NAMES;
    default:
        return false;
    }
}

uint32_t
queue_attentive_worker(const struct aio *self)
{
    const struct member *member = self->member;

    for (uint32_t slot = member->max_backends; slot < member_file_worker_slot(member); slot++)
        if (word_load(&member->waits[slot]) == wait_key_of(WAIT_READS, 0))
            return slot;
    return UINT32_MAX;
}

/* If none is idle, each will look at the queues before it next sleeps. */
void
queue_wake_worker(const struct aio *self, enum aio_queue queue, bool urgent)
{
    const struct member *member = self->member;
    /* So that the reads which follow this one do not each wake another worker. */
    wait_key next = urgent ? 0 : wait_key_of(WAIT_READS, 0);

    if (!urgent && queue_attentive_worker(self) != UINT32_MAX)
        return;
    for (uint32_t slot = member->max_backends; slot < member_checkpointer_slot(member); slot++)
        if (queue_is_served_by(member, slot, queue) &&
            wake_slot_for(member, slot, wait_key_of(WAIT_WORK, 0), next))
            return;
}

void
queue_mark(struct aio *self, uint32_t index)
{
    word_set(&self->queues[queue_of(self, index)][index / 64], bit_of(index));
}

void
queue_post(struct aio *self, uint32_t index, bool urgent)
{
    queue_mark(self, index);
    queue_wake_worker(self, queue_of(self, index), urgent);
}

bool
queue_is_posted(const struct aio *self, uint32_t index)
{
    return word_load(&self->queues[queue_of(self, index)][index / 64]) & bit_of(index);
}

bool
queue_is_empty(const struct aio *self, enum aio_queue queue)
{
    AO_t bits = 0;

    for (uint32_t word = 0; word < self->queue_words; word++)
        bits |= word_load(&self->queues[queue][word]);
    return !bits;
}

bool
queue_take(struct aio *self, enum aio_queue queue, uint32_t *index)
{
    uint32_t word = self->next_bit[queue] / 64;
    AO_t wanted = ~(bit_of(self->next_bit[queue]) - 1);

    /* The first word comes twice: its upper part at the start of the lap, and the rest at the end. */
    for (uint32_t step = 0; step <= self->queue_words; step++, word++, wanted = ~(AO_t) 0) {
        if (word >= self->queue_words)
            word = 0;

        AO_t bits = word_load(&self->queues[queue][word]) & wanted;

        if (bits) {
            *index = word * 64 + (uint32_t) __builtin_ctzl(bits);
            self->next_bit[queue] = (*index + 1) % self->handle_count;
            word_clear(&self->queues[queue][word], bit_of(*index));
            return true;
        }
    }
    return false;
}
