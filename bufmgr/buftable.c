/* buftable.c - changing the buffer table. Each store leaves B2 true, so a dead process's lock is just freed.
 */
#include "bufmgr/buftable.h"

#include "shmem/spinlock.h"

void
buftable_layout(struct buftable *table, struct layout *layout, const struct member *member, uint32_t buffers,
                uint32_t descriptors)
{
    table->shift = (unsigned) __builtin_clzl(max_u64(2 * (uint64_t) buffers, LEAST_BUCKETS) - 1);
    table->visits = layout_region(layout, member->slot_count, sizeof *table->visits);
    table->buckets = layout_region(layout, buftable_bucket_count(table), sizeof *table->buckets);
    table->descriptors = layout_region(layout, descriptors, sizeof *table->descriptors);
}

static bool
try_lock(const struct buftable *table, const struct member *member, struct bucket_hold *hold)
{
    uint32_t *word = &table->buckets[hold->bucket].ghost;
    AO_t *visit = &table->visits[member->slot].bucket;

    hold->ghost = AO_int_load(word);
    if (hold->ghost >= BUCKET_LOCKED)
        return false;
    word_store(visit, (AO_t) hold->bucket + 1);
    if (half_swap_if(word, hold->ghost, BUCKET_LOCKED | (member->slot + 1)))
        return true;
    word_store(visit, 0);
    return false;
}

int
buftable_lock(const struct buftable *table, const struct member *member, struct bucket_hold *hold, bool wait)
{
    int status = 0;

    for (unsigned rounds = 0; status == 0 && !try_lock(table, member, hold);)
        status = wait ? spin_delay_while_open(member, &rounds) : -EAGAIN;
    return status;
}

void
buftable_unlock(const struct buftable *table, const struct member *member, struct bucket_hold hold)
{
    AO_int_store_release(&table->buckets[hold.bucket].ghost, hold.ghost);
    word_store(&table->visits[member->slot].bucket, 0);
}

void
buftable_insert(const struct buftable *table, buffer_id buffer, page_tag tag)
{
    struct descriptor *descriptor = &table->descriptors[buffer];
    uint32_t bucket = buftable_bucket(table, tag);

    word_store(&descriptor->link, link_of(bucket, buftable_first(table, bucket)));
    AO_int_store_release(&table->buckets[bucket].first, buffer + 1);
    word_store(&descriptor->tag, tag);
}

struct chain_place
buftable_find_place(const struct buftable *table, uint32_t bucket, buffer_id buffer)
{
    struct chain_place place = {.bucket = bucket, .predecessor = NO_BUFFER};
    buffer_id at = buftable_first(table, bucket);

    for (; at != buffer && at != NO_BUFFER; at = link_next(word_load(&table->descriptors[at].link)))
        place.predecessor = at;
    place.found = at == buffer;
    return place;
}

void
buftable_cut(const struct buftable *table, struct chain_place place, buffer_id buffer)
{
    AO_t link = word_load(&table->descriptors[buffer].link);

    if (place.found && place.predecessor == NO_BUFFER)
        AO_int_store_release(&table->buckets[place.bucket].first, link_next(link) + 1);
    else if (place.found)
        word_store(&table->descriptors[place.predecessor].link, link);
    word_store(&table->descriptors[buffer].link, 0);
}

void
buftable_reclaim(const struct buftable *table, uint32_t slot)
{
    AO_t visited = word_load(&table->visits[slot].bucket);

    if (visited && buftable_owner(table, (uint32_t) visited - 1) == slot + 1)
        AO_int_store_release(&table->buckets[visited - 1].ghost, 0);
    word_store(&table->visits[slot].bucket, 0);
}
