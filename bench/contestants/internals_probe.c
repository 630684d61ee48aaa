/*
 * internals_probe.c - pinpool's side of the buffer table probe; bench/extension/ has PostgreSQL's.
 *
 * Key N is block N of a file that nobody reads, in buffer N of a live pool's table. Nothing else uses the
 * table, so the table's locks are left out, and timed by themselves.
 */
#include "bench/contestants/internals_probe.h"

#include "bench/trial/probe.h"
#include "shmem/spinlock.h"

static const struct buftable *
table_of(const void *bufmgr)
{
    return &((const struct bufmgr *) bufmgr)->table;
}

static bool
probe_insert(void *self, uint32_t key)
{
    /* Like PostgreSQL's insert, and like a real miss, it first makes sure that the tag is not there. */
    if (buftable_lookup(table_of(self), tag_of(0, key)) != NO_BUFFER)
        return false;
    buftable_insert(table_of(self), key, tag_of(0, key));
    return true;
}

static bool
probe_hit(void *self, uint32_t key)
{
    return buftable_lookup(table_of(self), tag_of(0, key)) == key;
}

static bool
probe_miss(void *self, uint32_t key)
{
    const struct bufmgr *bufmgr = self;

    return buftable_lookup(&bufmgr->table, tag_of(0, key + bufmgr->buffers)) == NO_BUFFER;
}

static bool
probe_delete_by_buffer(void *self, uint32_t buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    struct chain_place place =
        buftable_find_place(table_of(self), link_bucket(word_load(&descriptor->link)), buffer);

    word_store(&descriptor->tag, 0);
    buftable_cut(table_of(self), place, buffer);
    return place.found;
}

static bool
probe_delete_by_tag(void *self, uint32_t key)
{
    buffer_id buffer = buftable_lookup(table_of(self), tag_of(0, key));

    return buffer == key && probe_delete_by_buffer(self, buffer);
}

static bool
probe_lock_shared(void *self, uint32_t key)
{
    struct bufmgr *bufmgr = self;
    struct lwlock *lock = &bufmgr_descriptor(bufmgr, key)->lock;

    if (lwlock_share(bufmgr->member, lock, bufmgr->holder, key, NO_DEADLINE) < 0)
        return false;
    lwlock_let_go(bufmgr->member, lock, bufmgr->holder, key, HOLDS_SHARE);
    return true;
}

static bool
probe_lock_exclusive(void *self, uint32_t key)
{
    struct bufmgr *bufmgr = self;
    struct lwlock *lock = &bufmgr_descriptor(bufmgr, key)->lock;
    wait_key wait = wait_key_of(WAIT_CONTENT_LOCK, key);

    if (lwlock_own(bufmgr->member, lock, wait, NO_DEADLINE) < 0)
        return false;
    lwlock_disown(bufmgr->member, lock, wait);
    return true;
}

static bool
probe_header_lock(void *self, uint32_t key)
{
    struct bufmgr *bufmgr = self;
    AO_t *state = &bufmgr_descriptor(bufmgr, key)->state;

    if (!spinlock_try(bufmgr->member, state))
        return false;
    spinlock_release(state);
    return true;
}

static bool
probe_hash(void *self, uint32_t key)
{
    return buftable_bucket(table_of(self), tag_of(0, key)) != UINT32_MAX;
}

static bool
probe_compare(void *self, uint32_t key)
{
    return word_load(&bufmgr_descriptor(self, key)->tag) != tag_of(0, key);
}

void
probe_table(struct trial *trial, struct bufmgr *bufmgr)
{
    struct probe probe;

    probe_begin(&probe, trial);
    for (int pass = 0; pass < PROBE_PASSES; pass++) {
        probe_time(&probe, PROBE_INSERT, probe_insert, bufmgr);
        probe_time(&probe, PROBE_HIT, probe_hit, bufmgr);
        probe_time(&probe, PROBE_MISS, probe_miss, bufmgr);
        probe_time(&probe, PROBE_DELETE_BY_TAG, probe_delete_by_tag, bufmgr);
        probe_time(&probe, PROBE_INSERT, probe_insert, bufmgr);
        probe_time(&probe, PROBE_DELETE_BY_BUFFER, probe_delete_by_buffer, bufmgr);
        probe_time(&probe, PROBE_LOCK_SHARED, probe_lock_shared, bufmgr);
        probe_time(&probe, PROBE_LOCK_EXCLUSIVE, probe_lock_exclusive, bufmgr);
        probe_time(&probe, PROBE_HEADER_LOCK, probe_header_lock, bufmgr);
        probe_time(&probe, PROBE_HASH, probe_hash, bufmgr);
        probe_time(&probe, PROBE_COMPARE, probe_compare, bufmgr);
        probe_time(&probe, PROBE_NOTHING, probe_nothing, bufmgr);
    }
    probe_end(&probe, trial);
}
