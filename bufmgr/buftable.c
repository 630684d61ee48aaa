/* buftable.c - changing the buffer table. Each store leaves B2 true, so a dead process's lock is just freed.
 */
#include "bufmgr/buftable.h"

void
buftable_layout(struct buftable *table, struct layout *layout, uint32_t buffers, uint32_t descriptors)
{
    uint64_t least = max_u64(2 * (uint64_t) buffers, (uint64_t) PARTITIONS * BUCKET_RUN);

    table->shift = (unsigned) __builtin_clzl(least - 1);
    table->partitions = layout_region(layout, PARTITIONS, sizeof *table->partitions);
    table->buckets = layout_region(layout, buftable_bucket_count(table), sizeof *table->buckets);
    table->descriptors = layout_region(layout, descriptors, sizeof *table->descriptors);
}

static uint32_t
partition_of(uint32_t bucket)
{
    return bucket / BUCKET_RUN % PARTITIONS;
}

int
buftable_lock(const struct buftable *table, const struct member *member, uint32_t bucket, uint64_t deadline)
{
    uint32_t partition = partition_of(bucket);

    return lwlock_own(member, &table->partitions[partition].lock, wait_key_of(WAIT_PARTITION_LOCK, partition),
                      deadline);
}

void
buftable_unlock(const struct buftable *table, const struct member *member, uint32_t bucket)
{
    uint32_t partition = partition_of(bucket);

    lwlock_disown(member, &table->partitions[partition].lock, wait_key_of(WAIT_PARTITION_LOCK, partition));
}

void
buftable_insert(const struct buftable *table, buffer_id buffer, page_tag tag)
{
    struct descriptor *descriptor = &table->descriptors[buffer];
    uint32_t bucket = buftable_bucket(table, tag);

    word_store(&descriptor->link, link_of(bucket, buftable_first(table, bucket)));
    AO_int_store_release(&table->buckets[bucket], buffer + 1);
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
        AO_int_store_release(&table->buckets[place.bucket], link_next(link) + 1);
    else if (place.found)
        word_store(&table->descriptors[place.predecessor].link, link);
    word_store(&table->descriptors[buffer].link, 0);
}

void
buftable_reclaim(const struct buftable *table, uint32_t slot)
{
    for (uint32_t partition = 0; partition < PARTITIONS; partition++)
        lwlock_reclaim(&table->partitions[partition].lock, slot);
}
