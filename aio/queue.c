/* queue.c - the submission queues. */
#include "aio/queue.h"

/* The background writer takes no flush or sync, so there is always someone to read and write pages. */
bool
queue_is_served_by(enum role role, enum aio_queue queue)
{
    switch (role) {
    case ROLE_IO_WORKER:
        return queue == QUEUE_PAGES || queue == QUEUE_FILES;
    case ROLE_BACKGROUND_WRITER:
        return queue == QUEUE_PAGES;
    case ROLE_FILE_WORKER:
        return queue == QUEUE_NAMES;
    case ROLE_FOLLOWER:
        return queue == QUEUE_STORE;
    default:
        return false;
    }
}

bool
queue_is_mine(const struct aio *self, enum aio_queue queue)
{
    const struct member *member = self->member;

    return member->is_heir || queue_is_served_by(member_worker_role(member, member->slot), queue);
}

uint32_t
queue_attentive_worker(const struct aio *self)
{
    const struct member *member = self->member;

    for (uint32_t slot = member->max_backends; slot < member_slots_end(member); slot++)
        if (word_load(&member->waits[slot]) == wait_key_of(WAIT_READS, 0))
            return slot;
    return UINT32_MAX;
}

/* If none is idle, each will look at the queues before it next sleeps. */
void
queue_wake_worker(const struct aio *self, enum aio_queue queue, bool urgent)
{
    const struct member *member = self->member;
    wait_key idle = wait_key_of(WAIT_WORK, 0);
    /* So that the reads which follow this one do not each wake another worker. */
    wait_key next = urgent || queue == QUEUE_STORE ? 0 : wait_key_of(WAIT_READS, 0);

    if (!urgent && queue != QUEUE_STORE && queue_attentive_worker(self) != UINT32_MAX)
        return;
    for (uint32_t slot = member->max_backends; slot < member_slots_end(member); slot++)
        if (word_load(&member->waits[slot]) == idle &&
            queue_is_served_by(member_worker_role(member, slot), queue) &&
            wake_slot_for(member, slot, idle, next))
            return;
}

void
queue_mark(struct aio *self, uint32_t index)
{
    word_set(&self->queues[queue_of(self, index)][index / 64], bitmap_bit(index));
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
    return word_load(&self->queues[queue_of(self, index)][index / 64]) & bitmap_bit(index);
}

static uint32_t
words_in_use(const struct aio *self)
{
    return (uint32_t) divide_up(aio_handles_end(self), 64);
}

bool
queue_is_empty(const struct aio *self, enum aio_queue queue)
{
    AO_t bits = 0;

    for (uint32_t word = 0, words = words_in_use(self); word < words; word++)
        bits |= word_load(&self->queues[queue][word]);
    return !bits;
}

bool
queue_take(struct aio *self, enum aio_queue queue, uint32_t *index)
{
    uint32_t words = words_in_use(self);
    uint32_t word = self->next_bit[queue] / 64;
    AO_t wanted = ~(bitmap_bit(self->next_bit[queue]) - 1);

    /* The first word comes twice: its upper part at the start of the lap, and the rest at the end. */
    for (uint32_t step = 0; step <= words; step++, word++, wanted = ~(AO_t) 0) {
        if (word >= words)
            word = 0;

        AO_t bits = word_load(&self->queues[queue][word]) & wanted;

        if (bits) {
            *index = word * 64 + (uint32_t) __builtin_ctzl(bits);
            self->next_bit[queue] = (*index + 1) % (words * 64);
            word_clear(&self->queues[queue][word], bitmap_bit(*index));
            return true;
        }
    }
    return false;
}
