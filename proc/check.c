/*
 * check.c - verifies the invariants of a pool that is in use.
 *
 * Each rule holds after every single store, so a stopped or dead process breaks none. But we read the words
 * one at a time, and can see a mixture that never was. Damage stays, and such a mixture does not: a rule is
 * reported only if it fails many times in a row.
 */
#include "proc/check.h"

#include "bufmgr/dirty_map.h"
#include "bufmgr/edit_log.h"
#include "bufmgr/footprint.h"
#include "storage/file_table.h"
#include "wal/await.h"

#include <stdio.h>

enum {
    LOOKS = 200,
    LOOK_PAUSE_US = 50,
    MOST_REPORTS = 100
};

/* Returns what is wrong with one item, or NULL. */
typedef const char *rule_fn(const struct pool *pool, uint32_t item);

/* An owner field is empty, or names a slot that has not been reclaimed. */
static bool
owner_is_present(const struct pool *pool, uint64_t owner)
{
    return !owner ||
           (owner <= pool->member.slot_count && word_load(&pool->member.slots[owner - 1].role) > ROLE_LEFT);
}

static uint32_t
described(const struct pool *pool)
{
    return (uint32_t) word_load(&pool->bufmgr.extent->described);
}

static const char *
check_extent(const struct pool *pool, uint32_t item)
{
    const struct bufmgr *bufmgr = &pool->bufmgr;
    AO_t limit = word_load(&bufmgr->extent->limit);

    (void) item;
    if (bufmgr_size(bufmgr) < MIN_SHARED_BUFFERS || bufmgr_size(bufmgr) > limit ||
        limit > bufmgr_span(bufmgr) || bufmgr_span(bufmgr) > described(pool) ||
        described(pool) > bufmgr->capacity)
        return "its sizes are out of order";
    return NULL;
}

static const char *
check_chain(const struct pool *pool, uint32_t bucket)
{
    const struct buftable *table = &pool->bufmgr.table;
    uint32_t steps = 0;

    if (!owner_is_present(pool, buftable_owner(table, bucket)))
        return "a process that is gone holds its lock";
    for (buffer_id buffer = buftable_first(table, bucket); buffer != NO_BUFFER; steps++) {
        if (buffer >= described(pool) || steps > described(pool))
            return "its chain leaves the pool, or runs in a circle";

        AO_t link = word_load(&table->descriptors[buffer].link);

        if (link_bucket(link) != bucket)
            return "its chain holds a buffer of another bucket";
        buffer = link_next(link);
    }
    return NULL;
}

static const char *
check_tag(const struct pool *pool, buffer_id buffer)
{
    page_tag tag = word_load(&bufmgr_descriptor(&pool->bufmgr, buffer)->tag);

    if (tag && buffer >= bufmgr_span(&pool->bufmgr))
        return "it holds a page, but is no longer in the pool (X1)";
    return tag && buftable_lookup(&pool->bufmgr.table, tag) != buffer
               ? "looking up its tag does not lead to it (B2)"
               : NULL;
}

static const char *
check_io(const struct pool *pool, buffer_id buffer)
{
    const struct aio *aio = &pool->aio;
    AO_t state = word_load(&bufmgr_descriptor(&pool->bufmgr, buffer)->state);
    uint32_t index = state_handle(state);

    if (!(state & BUFFER_IO))
        return index ? "it names a handle, but has no I/O" : NULL;
    if ((state & BUFFER_IO) == BUFFER_IO || index >= aio->handle_count ||
        aio_state_of(word_load(&aio->handles[index].word)) == AIO_FREE ||
        aio->handles[index].op != (state & BUFFER_READING ? OP_READ : OP_WRITE))
        return "no handle is doing its I/O (A1)";
    for (uint32_t i = 0; i < min_u64(aio->handles[index].count, aio->list_length); i++)
        if (aio_list(aio, index)[i] == buffer)
            return NULL;
    return "its I/O's handle does not list it (A1)";
}

static const char *
check_state(const struct pool *pool, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(&pool->bufmgr, buffer);
    page_tag tag = word_load(&descriptor->tag);
    AO_t state = word_load(&descriptor->state);
    bool settled = !(word_load(&descriptor->version) & 1);
    bool owned = lwlock_owner(&descriptor->lock);

    if (!owner_is_present(pool, state & OWNER_MASK))
        return "a process that is gone holds its header lock";
    if (AO_char_load(&descriptor->usage.count) > MAX_USAGE)
        return "its usage count is out of range";
    if (edit_is_open(descriptor) && !owned)
        return "it has open edits, but nobody holds its lock (B4)";
    if ((state & BUFFER_ZEROING) && !owned)
        return "it is being zeroed by nobody";
    if (!(state & BUFFER_VALID))
        return (state & (BUFFER_DIRTY | BUFFER_ZEROING)) == BUFFER_DIRTY ? "it is dirty, but not valid"
                                                                         : NULL;
    if (state & (BUFFER_READING | BUFFER_ZEROING))
        return "it is valid, but still being filled (B4)";
    if (tag_file(tag) >= pool->member.settings.max_files || !storage_in_use(&pool->storage, tag_file(tag)))
        return "it is valid, but belongs to no file";
    if (!settled && !owned && !(word_load(&pool->storage.files[tag_file(tag)].operation) & HOLD_PINS))
        return "it is unsettled, but nobody is changing it (B3)";
    if (settled && (state & BUFFER_DIRTY) && !dirty_map_is_marked(&pool->bufmgr, tag_file(tag), buffer))
        return "it is dirty, but a flush would not find it (D1)";
    return NULL;
}

static const char *
check_holders(const struct pool *pool, buffer_id buffer)
{
    const struct holders *holders = &pool->bufmgr.holders;
    AO_t lock = word_load(&bufmgr_descriptor(&pool->bufmgr, buffer)->lock.word);
    uint64_t owner = lock & OWNER_MASK;
    uint64_t pin_waiter = (lock & LOCK_PIN_WAITER) >> LOCK_PIN_WAITER_SHIFT;
    uint64_t slots = max_u64(word_load(&pool->member.roster->slots_used), max_u64(owner, pin_waiter));

    if (owner > pool->member.max_backends || pin_waiter > pool->member.max_backends)
        return "its lock names a slot that is no backend's";
    for (uint32_t slot = 0; slot < slots; slot++) {
        bool pins = holders_include(holders, buffer, HOLDS_PIN, slot);

        if (pins && !owner_is_present(pool, slot + 1))
            return "a backend that is gone pins it";
        if (pins && !AO_int_load(&footprint_region_pins(&pool->bufmgr, slot)[buffer / REGION_BUFFERS]))
            return "a backend pins it, but a reclaim would not find that";
        if (!pins && (holders_include(holders, buffer, HOLDS_SHARE, slot) || owner == slot + 1 ||
                      pin_waiter == slot + 1))
            return "a backend holds its lock without a pin";
    }
    return NULL;
}

static const char *
check_handle(const struct pool *pool, uint32_t index)
{
    AO_t word = word_load(&pool->aio.handles[index].word);
    enum aio_state state = aio_state_of(word);

    if (state > AIO_COMPLETING || (state != AIO_FREE && pool->aio.handles[index].op >= OPERATIONS))
        return "its state or operation is unknown";
    if ((state == AIO_STAGED || state == AIO_RUNNING || state == AIO_COMPLETING) &&
        !owner_is_present(pool, aio_actor_of(word) + 1))
        return "a process that is gone is working on it";
    return NULL;
}

static const char *
check_file(const struct pool *pool, file_id file)
{
    const struct file_entry *entry = &pool->storage.files[file];
    aio_ref claim = word_load(&entry->operation) & AIO_REF_MASK;

    if (aio_index(claim) >= pool->aio.handle_count ||
        !owner_is_present(pool, lwlock_owner(&entry->sync.lock)))
        return "it is claimed or locked by nobody";
    for (uint32_t slot = 0; slot < pool->member.max_backends; slot++)
        if ((word_load(&entry->openers[slot / 64]) >> slot % 64 & 1) && !owner_is_present(pool, slot + 1))
            return "a backend that is gone has it open";
    if (word_load(&entry->binding) != FILE_UNBOUND &&
        !(storage_in_use(&pool->storage, file) && word_load(&entry->is_logged) &&
          word_load(&pool->wal.state->started)))
        return "it is bound, but is no logged file (G4)";
    if (!storage_in_use(&pool->storage, file))
        return NULL;
    if (file_table_find(&pool->storage, &entry->identity) != file)
        return "another entry is for the same file (S1)";
    if (word_load(&entry->disk_bytes) > word_load(&entry->bytes) &&
        (!claim || aio_finished(&pool->aio, claim)))
        return "it is longer on disk than its size (S2)";
    return NULL;
}

static const char *
check_backend(const struct pool *pool, uint32_t slot)
{
    const struct edit_log *log = edit_log_of(&pool->bufmgr, slot);

    if (edit_log_used(word_load(&log->top)) > pool->bufmgr.edit_log_bytes)
        return "its edit log overflows";
    if (!owner_is_present(pool, slot + 1) &&
        (!edit_log_is_empty(log) || word_load(&pool->bufmgr.quotas[slot])))
        return "it is free, but has open edits or a look-ahead quota";
    return NULL;
}

static const char *
check_log(const struct pool *pool, uint32_t item)
{
    const struct wal_state *state = pool->wal.state;
    AO_t durable = word_load(&state->durable);
    AO_t end = word_load(&state->ends[durable & 1]);
    AO_t latest = word_load(&state->latest);
    AO_t epoch = word_load(&state->epoch);

    (void) item;
    if (epoch <= durable || epoch > durable + 2)
        return "the open epoch is not one of the two after the durable one (G1)";
    if (latest < durable || latest > epoch)
        return "the latest mark is not between the durable epoch and the open one (G1)";
    if (end >= word_load(&state->allocated))
        return "it has outrun the room that was allocated (G3)";
    if (word_load(&state->first_position) > end || word_load(&state->first_epoch) > durable + 1)
        return "its checkpoint lies past its last frame (G1)";
    return NULL;
}

static const char *
check_ring(const struct pool *pool, uint32_t slot)
{
    const struct wal *wal = &pool->wal;
    const struct wal_slot *entry = &wal->slots[slot];
    AO_t durable = word_load(&wal->state->durable);
    uint32_t tail = (uint32_t) word_load(&entry->tails[durable & 1]);
    uint32_t bytes = commit_head(word_load(&entry->commits)) - tail;

    if (bytes > wal_ring_bytes(wal, slot))
        return "its ring overflows";
    if (bytes > 0 && !wal_mark_of_stamp(wal, word_load(&entry->last_stamp)))
        return "its ring holds a commit that no frame will take (G1)";
    return NULL;
}

static const char *
check_stamp(const struct pool *pool, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(&pool->bufmgr, buffer);
    AO_t state = word_load(&descriptor->state);
    file_id file = tag_file(word_load(&descriptor->tag));

    if (!(state & BUFFER_VALID) || file >= pool->member.settings.max_files ||
        !wal_mark_of_stamp(&pool->wal, word_load(&descriptor->stamp)))
        return NULL;
    if (!(state & BUFFER_DIRTY))
        return "it was written before its commit was durable (G2)";
    if (word_load(&pool->storage.files[file].binding) == FILE_UNBOUND &&
        !word_load(&pool->wal.state->has_failed))
        return "its commit is in the log, but its file is not (G4)";
    return NULL;
}

struct checker {
    const struct pool *pool;
    inspect_report_fn *report;
    void *arg;
    unsigned problems;
};

static void
apply_from(struct checker *checker, rule_fn *rule, const char *kind, uint64_t first, uint64_t end)
{
    for (uint64_t item = first; item < end && checker->problems < MOST_REPORTS; item++) {
        const char *problem = rule(checker->pool, (uint32_t) item);
        char line[160];

        for (int look = 1; problem && look < LOOKS; look++) {
            clock_sleep(LOOK_PAUSE_US * NS_PER_US);
            problem = rule(checker->pool, (uint32_t) item);
        }
        if (problem) {
            (void) snprintf(line, sizeof line, "%s %u: %s", kind, (uint32_t) item, problem);
            checker->report(checker->arg, line);
            checker->problems++;
        }
    }
}

static void
apply(struct checker *checker, rule_fn *rule, const char *kind, uint64_t items)
{
    apply_from(checker, rule, kind, 0, items);
}

/* Between the buffers' and those of the files' ends there is no memory. */
static void
apply_to_descriptors(struct checker *checker, rule_fn *rule)
{
    const struct bufmgr *bufmgr = &checker->pool->bufmgr;

    apply(checker, rule, "buffer", described(checker->pool));
    apply_from(checker, rule, "buffer", bufmgr_end_of(bufmgr, 0), bufmgr->descriptors);
}

unsigned
check_pool(const struct pool *pool, inspect_report_fn *report, void *arg)
{
    struct checker checker = {pool, report, arg, 0};
    uint32_t buffers = described(pool);

    apply(&checker, check_extent, "pool", 1);
    if (checker.problems > 0) /* the rest would look where there is no memory */
        return checker.problems;
    apply(&checker, check_chain, "bucket", buftable_bucket_count(&pool->bufmgr.table));
    if (checker.problems == 0) /* or a lookup might never end */
        apply(&checker, check_tag, "buffer", buffers);
    apply_to_descriptors(&checker, check_state);
    apply(&checker, check_io, "buffer", buffers);
    apply_to_descriptors(&checker, check_holders);
    apply(&checker, check_handle, "handle", pool->aio.handle_count);
    apply(&checker, check_file, "file", storage_entries_used(&pool->storage));
    apply(&checker, check_backend, "slot", pool->member.max_backends);
    if (word_load(&pool->wal.state->started)) {
        apply(&checker, check_log, "log", 1);
        apply(&checker, check_ring, "slot", pool->member.slot_count);
        apply(&checker, check_stamp, "buffer", buffers);
    }
    return checker.problems;
}
