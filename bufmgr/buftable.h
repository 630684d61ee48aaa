/*
 * buftable.h - finds a page's buffer. Buckets head chains that run through the descriptors, so nothing is
 * allocated. Searches take no lock. A chain is changed under a spinlock in its own bucket, so that misses of
 * different pages share no line.
 *
 * A descriptor's link holds its bucket and its successor in one word. So a search can tell when an entry has
 * moved to another chain under it, and starts again: it never misses a page that is there all the while.
 */
#ifndef BUFMGR_BUFTABLE_H
#define BUFMGR_BUFTABLE_H

#include "bufmgr/descriptor.h"

struct table_bucket {
    uint32_t first; /* buffer + 1, or 0 */
    /*
     * The ghost of the page last evicted from it (history.h), or BUCKET_LOCKED and an owner. The owner keeps
     * the ghost meanwhile. If it dies that is lost, which costs a miss at most.
     */
    uint32_t ghost;
};

#define BUCKET_LOCKED (~(uint32_t) OWNER_MASK)

enum {
    BUCKET_RUN = CACHE_LINE / sizeof(struct table_bucket),
    LEAST_BUCKETS = 1024
};

/* A backend's or the warmer's, and after its death its reclaimer's. */
struct table_visit {
    alignas(CACHE_LINE) AO_t bucket; /* + 1, from before it tries for the lock until it has let go; or 0 */
};

struct buftable {
    struct table_bucket *buckets;
    struct descriptor *descriptors;
    unsigned shift;
    struct table_visit *visits;
};

void buftable_layout(struct buftable *table, struct layout *layout, const struct member *member,
                     uint32_t buffers, uint32_t descriptors);

static inline uint64_t
buftable_bucket_count(const struct buftable *table)
{
    return (uint64_t) 1 << (64 - table->shift);
}

/* Fibonacci hashing of a run of blocks, whose buckets then share a cache line. */
static inline uint64_t
buftable_hash(page_tag tag)
{
    return tag / BUCKET_RUN * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint32_t
buftable_bucket(const struct buftable *table, page_tag tag)
{
    return (uint32_t) (buftable_hash(tag) >> table->shift ^ tag % BUCKET_RUN);
}

/* The bits that follow those of the bucket. */
static inline uint32_t
buftable_spare_hash(const struct buftable *table, page_tag tag, unsigned bits)
{
    return (uint32_t) (buftable_hash(tag) >> (table->shift - bits)) & ((1U << bits) - 1);
}

static inline AO_t
link_of(uint32_t bucket, buffer_id next)
{
    return ((AO_t) bucket + 1) << 32 | (uint32_t) (next + 1);
}

/* UINT32_MAX if it is in no chain. */
static inline uint32_t
link_bucket(AO_t link)
{
    return (uint32_t) (link >> 32) - 1;
}

static inline buffer_id
link_next(AO_t link)
{
    return (uint32_t) link - 1;
}

static inline buffer_id
buftable_first(const struct buftable *table, uint32_t bucket)
{
    return AO_int_load_acquire(&table->buckets[bucket].first) - 1;
}

/* The buffer may be replaced at any moment: pin it, and then confirm its tag. NULL if there is none. */
static ALWAYS_INLINE struct descriptor *
buftable_find(const struct buftable *table, page_tag tag, buffer_id *buffer)
{
    uint32_t bucket = buftable_bucket(table, tag);

    for (*buffer = buftable_first(table, bucket); likely(*buffer != NO_BUFFER);) {
        struct descriptor *descriptor = &table->descriptors[*buffer];

        if (likely(word_load(&descriptor->tag) == tag))
            return descriptor;

        AO_t link = word_load(&descriptor->link);

        *buffer = likely(link_bucket(link) == bucket) ? link_next(link) : buftable_first(table, bucket);
    }
    return NULL;
}

static inline buffer_id
buftable_lookup(const struct buftable *table, page_tag tag)
{
    buffer_id buffer;

    buftable_find(table, tag, &buffer);
    return buffer;
}

/* The slot + 1 that holds its lock, or 0. */
static inline uint32_t
buftable_owner(const struct buftable *table, uint32_t bucket)
{
    uint32_t word = AO_int_load_acquire(&table->buckets[bucket].ghost);

    return word >= BUCKET_LOCKED ? word & OWNER_MASK : 0;
}

struct bucket_hold {
    uint32_t bucket;
    uint32_t ghost; /* the holder may change it */
};

/* A full barrier. Without `wait` it may give -EAGAIN. */
int buftable_lock(const struct buftable *table, const struct member *member, struct bucket_hold *hold,
                  bool wait);
void buftable_unlock(const struct buftable *table, const struct member *member, struct bucket_hold hold);

/* The rest need the bucket's lock. */

/* The buffer is in no chain, and only the caller has it: pinned, or marked for a read. */
void buftable_insert(const struct buftable *table, buffer_id buffer, page_tag tag);

/* Deleting takes two steps, so that the search is not made under the header lock. */
struct chain_place {
    uint32_t bucket;
    buffer_id predecessor; /* NO_BUFFER at the head */
    bool found;            /* not if a process died half way through inserting or deleting it */
};
struct chain_place buftable_find_place(const struct buftable *table, uint32_t bucket, buffer_id buffer);
/* The buffer has lost its tag. */
void buftable_cut(const struct buftable *table, struct chain_place place, buffer_id buffer);

void buftable_reclaim(const struct buftable *table, uint32_t slot);

#endif
