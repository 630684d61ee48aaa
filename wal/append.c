/* append.c - puts a commit into this process's ring. */
#include "wal/append.h"

#include "wal/await.h"

/* The tail of the last durable frame. The other word, and this one after two more frames, is being changed.
 */
static uint32_t
read_tail(const struct wal *self, uint64_t *durable)
{
    AO_t tail;

    do {
        *durable = word_load(&self->state->durable);
        tail = word_load(&self->own->tails[*durable & 1]);
    } while (word_load(&self->state->durable) != *durable);
    return (uint32_t) tail;
}

static bool
has_room(const struct wal *self, uint32_t head, uint32_t ring_bytes)
{
    return self->knows_tail && head - self->known_tail <= ring_bytes - ring_bytes / WAL_RING_SHARE;
}

static int
await_ring(struct wal *self, uint32_t head, uint32_t ring_bytes)
{
    uint64_t durable;
    int status = 0;

    do {
        self->known_tail = read_tail(self, &durable);
        self->knows_tail = true;
    } while (!has_room(self, head, ring_bytes) && (status = wal_await(self, durable + 1)) == 0);
    return status;
}

/* Paired with sealing, which raises the epoch and then sets the flag: we clear the flag and then read the
 * epoch. */
int
append_begin(struct wal *self, struct append *try)
{
    uint32_t slot = self->member->slot;
    uint32_t ring_bytes = wal_ring_bytes(self, slot);
    AO_t *word = &self->own->commits;
    uint32_t head = commit_head(AO_load(word));
    int status = wal_check(self);

    if (unlikely(status < 0 ||
                 (!has_room(self, head, ring_bytes) && (status = await_ring(self, head, ring_bytes)) < 0)))
        return status;
    while (unlikely((try->word = word_load(word)) & COMMIT_SEALED))
        word_clear(word, COMMIT_SEALED);
    if (unlikely(try->word & COMMIT_FROZEN))
        return member_fail_closed(self->member);
    try->epoch = word_load(&self->state->epoch);
    try->number = stamp_number_in(AO_load(&self->own->last_stamp), try->epoch) + 1;
    try->commit = wal_commit_at(self, slot, head);
    try->commit->first_loan = 0;
    try->at = (char *) (try->commit + 1);
    try->limit = (char *) try->commit + ring_bytes / WAL_RING_SHARE;
    return 0;
}

/* Before the swap, so that a mark covers the commit, and the writer hears of it, even if we are stopped
 * there. */
static void
show_activity(const struct wal *self, uint64_t epoch)
{
    if (unlikely(word_load(&self->state->latest) < epoch))
        word_raise(&self->state->latest, epoch);
    if (unlikely(word_load(&self->state->writer_dozes)))
        wal_wake_writer(self);
}

int
append_reserve(struct wal *self, struct append *try, uint64_t lent_bytes)
{
    int status = room_reserve(self, try->epoch, (uint64_t) (try->at - (char *) try->commit) + lent_bytes);

    if (likely(status == 0))
        show_activity(self, try->epoch);
    return status;
}

void
append_nothing(struct wal *self, uint64_t epoch)
{
    room_take(self, 0);
    show_activity(self, epoch);
}

int
append_record(struct wal *self, struct wal_record record, const void *payload)
{
    struct append try;

    do {
        int status = append_begin(self, &try);

        if (status < 0)
            return status;
        try.at = wal_put_record(try.at, record, payload);
        try.number = UINT32_MAX;
        room_take(self, (uint64_t) (try.at - (char *) try.commit));
        show_activity(self, try.epoch);
    } while (!append_commit(self, &try));
    return 0;
}

int
append_record_and_await(struct wal *self, struct wal_record record, const void *payload)
{
    int status = append_record(self, record, payload);

    return status < 0 ? status : wal_await(self, wal_mark(self));
}
