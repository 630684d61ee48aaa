/*
 * descriptor.h - what the pool knows about one buffer.
 *
 * B1: a buffer keeps its tag while a backend that has confirmed the tag pins it, and while it has I/O.
 * B2: a buffer with a tag is in that tag's chain, and no other buffer has that tag. One without may be
 * anywhere. B3: an even version on a tagged buffer means that its bytes are the page's committed contents.
 * B4: a page's bytes change only under its exclusive lock, or while the buffer is not valid.
 *
 * After the buffers' descriptors comes one for each file, which stands for its end (file_end.h). It has no
 * tag and no bytes, but is pinned, locked, edited and reclaimed like any other.
 */
#ifndef BUFMGR_DESCRIPTOR_H
#define BUFMGR_DESCRIPTOR_H

#include "storage/storage.h"

typedef uint32_t buffer_id;
/* A file and a block, or 0. */
typedef uint64_t page_tag;

#define NO_BUFFER UINT32_MAX

/*
 * The state word. Its low bits are the header spinlock, which is held only to take a tag away. Above the
 * flags are its visitors: the set of those who have pinned the buffer since its last eviction
 * (shmem/holders.h).
 */
enum {
    BUFFER_VALID = 1 << OWNER_BITS,
    BUFFER_DIRTY = BUFFER_VALID << 1,
    BUFFER_READING = BUFFER_VALID << 2, /* these two are claims of the handle in the top bits */
    BUFFER_WRITING = BUFFER_VALID << 3,
    BUFFER_ZEROING = BUFFER_VALID << 4, /* not valid, and its lock's owner is filling it: do not read it */
    BUFFER_COPIED = BUFFER_VALID << 5,  /* unchanged since the write in flight took its copy */
    BUFFER_COPY_WANTED = BUFFER_VALID << 6, /* edits keep spoiling that copy: the next one should pause */
    BUFFER_LENT = BUFFER_VALID << 7,        /* the WAL writer may read it, until its stamp is durable */
    BUFFER_IO = BUFFER_READING | BUFFER_WRITING,
    BUFFER_VISITORS_SHIFT = OWNER_BITS + 8,
    BUFFER_HANDLE_SHIFT = BUFFER_VISITORS_SHIFT + SLOT_SET_BITS,
    MAX_USAGE = 5,
};

#define BUFFER_VISITORS ((AO_t) SLOT_SET_ALL << BUFFER_VISITORS_SHIFT)
#define BUFFER_HANDLE (~(AO_t) 0 << BUFFER_HANDLE_SHIFT)

_Static_assert((MAX_BACKENDS + MAX_OWN_SLOTS) * (MAX_IO_CONCURRENCY + 1) <= 1 << (64 - BUFFER_HANDLE_SHIFT),
               "every I/O handle's index must fit in the state word");

/* A hit raises the count. The rest is the hands': see history.h. */
struct usage {
    uint8_t count;
    uint8_t marks;
    uint16_t gap;
    uint32_t last;
};

struct descriptor {
    /* Set by a buffer's only pinner under its bucket's lock; cleared under the header lock. */
    alignas(CACHE_LINE) AO_t tag;
    /* Its bucket and successor: see buftable.h. Under its bucket's lock. */
    AO_t link;
    /* Anyone's, by atomic update. A dead process's header lock and BUFFER_ZEROING are cleared for it. */
    AO_t state;
    /* Moved by whoever may change the bytes. Each move is conditional on the parity, so it can be redone. */
    AO_t version;
    struct lwlock lock;
    /* Anyone's, by plain stores: a lost update does no harm. */
    struct usage usage;
    /* The exclusive holder's, and after its death its reclaimer's: its open edits, or 0. See edit_log.h. */
    AO_t edits;
    /* The exclusive holder's, before a logged commit: see wal/wal.h. It goes with the tag. */
    AO_t stamp;
};

static inline page_tag
tag_of(file_id file, pp_block block)
{
    return (page_tag) (file + 1) << BLOCK_BITS | block;
}

static inline file_id
tag_file(page_tag tag)
{
    return (file_id) (tag >> BLOCK_BITS) - 1;
}

static inline pp_block
tag_block(page_tag tag)
{
    return tag & (((page_tag) 1 << BLOCK_BITS) - 1);
}

static inline uint32_t
state_handle(AO_t state)
{
    return (uint32_t) (state >> BUFFER_HANDLE_SHIFT);
}

static inline AO_t
state_with_io(AO_t state, AO_t kind, uint32_t handle)
{
    return state | kind | (AO_t) handle << BUFFER_HANDLE_SHIFT;
}

static inline AO_t
state_without_io(AO_t state)
{
    return state & ~(BUFFER_HANDLE | BUFFER_IO | BUFFER_COPIED | BUFFER_COPY_WANTED);
}

static inline slot_set
state_visitors(AO_t state)
{
    return (slot_set) (state >> BUFFER_VISITORS_SHIFT) & SLOT_SET_ALL;
}

static inline void
state_change(struct descriptor *descriptor, AO_t set, AO_t clear)
{
    AO_t state;

    do
        state = word_load(&descriptor->state);
    while (!word_swap_if(&descriptor->state, state, (state & ~clear) | set));
}

/* The bytes are about to change. True, after a full barrier, if they were still until now. */
static inline bool
version_unsettle(struct descriptor *descriptor)
{
    if (word_load(&descriptor->version) & 1)
        return false;
    word_add(&descriptor->version, 1);
    return true;
}

static inline void
version_settle(struct descriptor *descriptor)
{
    AO_t version = AO_load(&descriptor->version);

    word_store(&descriptor->version, version + (version & 1));
    barrier_write();
}

/* Under the header lock. In this order no view outlives the page's place in the table. */
static inline void
descriptor_untag(struct descriptor *descriptor, AO_t also_cleared)
{
    word_clear(&descriptor->state, BUFFER_VALID | BUFFER_DIRTY | BUFFER_LENT | also_cleared);
    version_unsettle(descriptor);
    word_store(&descriptor->stamp, 0);
    word_store(&descriptor->tag, 0);
}

/* The visitors stay. One that came for another file's page may have a pin, which an evictor must find. */
static inline void
descriptor_forget_page(struct descriptor *descriptor)
{
    descriptor_untag(descriptor, 0);
}

/* Only for one who has seen, under this header lock, that no visitor has a pin. */
static inline void
descriptor_forget_page_and_holders(struct descriptor *descriptor)
{
    descriptor_untag(descriptor, BUFFER_VISITORS);
    if (word_load(&descriptor->lock.word) & LOCK_READERS)
        word_clear(&descriptor->lock.word, LOCK_READERS);
}

static inline void
descriptor_count_use(struct descriptor *descriptor, AO_t most)
{
    uint8_t count = AO_char_load(&descriptor->usage.count);

    if (unlikely(count < most))
        AO_char_store(&descriptor->usage.count, count + 1);
}

#endif
