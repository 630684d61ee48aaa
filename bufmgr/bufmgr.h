/* bufmgr.h - the buffer manager's shared regions, and one process's view of them. */
#ifndef BUFMGR_BUFMGR_H
#define BUFMGR_BUFMGR_H

#include "aio/call.h"
#include "bufmgr/buffer_list.h"
#include "bufmgr/buftable.h"
#include "bufmgr/extent.h"
#include "bufmgr/handles.h"
#include "bufmgr/hands.h"
#include "bufmgr/operations.h"
#include "bufmgr/policy.h"
#include "bufmgr/repeats.h"
#include "wal/wal.h"

enum {
    CLEAN_BATCH = 32,
};

/* A good victim, for as long as it holds that page. */
struct spare {
    buffer_id buffer;
    page_tag tag;
};

/* See transaction.h. */
struct transaction {
    bool open;
    bool spoiled;
    bool lost;      /* a deadlock, so the next one is its retry */
    uint64_t birth; /* when it, or its first try, first had to wait; or 0 */
    struct buffer_list kept;
    uint32_t pages; /* among those */
};

/* What some of a word's bits should be. */
struct pattern {
    AO_t mask, bits;
};

struct async;
struct edit_log;
struct follow_slot;
struct follow_state;
struct followed_file;
struct footprint;
struct warm_state;
struct wish;

struct bufmgr {
    /* What a hit reads. */
    const AO_t *unforked; /* the kernel zeroes it in a child */
    const struct lifeline *gate;
    struct buftable table;
    struct holder holder;
    struct pattern usual_state; /* valid, with no header lock, and with this backend among the visitors */
    struct pattern usual_lock;  /* free, and with this backend among the readers */
    char *pages;
    unsigned page_shift;
    uint32_t page_bytes;
    AO_t *viewed_map;      /* NULL unless the pool is in /dev/shm: see bufmgr_keeps_for_views() */
    uint32_t *region_pins; /* see footprint.h */
    AO_t *hits;            /* its counter */
    struct repeats repeats;
    struct handles handles;
    struct member *member;

    struct storage *storage;
    struct aio *aio;
    struct wal *wal;
    struct extent *extent;
    /* The size as of hands_follow_size(): for choosing victims, and nothing else. Others use bufmgr_size().
     */
    uint32_t buffers;
    uint32_t capacity;    /* no buffer ever has so high a number */
    uint32_t descriptors; /* the numbers of the buffers, and then of the files' ends */
    struct holders holders;
    struct clock *clock;
    AO_t *protected_map;          /* see hands.h */
    AO_t *quotas;                 /* by backend: see lookahead.h */
    struct footprint *footprints; /* by slot */
    uint32_t *all_region_pins;
    struct wish *wishes;       /* by backend: see wishes.h */
    struct warm_state *warmth; /* see preload.h */
    AO_t *dirty_maps;
    char *edit_logs;
    uint32_t edit_log_bytes;     /* of records */
    struct follow_state *follow; /* these three are NULL unless the pool is a follower: see follow.h */
    struct follow_slot *follow_slots;
    struct followed_file *followed_files;

    /* A backend's own. */
    struct edit_log *log;
    AO_t *commits; /* its commit word: see wal/wal.h */
    struct buffer_list edited;
    uint32_t grown_files;  /* among those */
    bool has_logged_edits; /* or may have */
    struct transaction transaction;
    uint32_t lost_to; /* slot + 1 of the backend that waited for it in its last deadlock, until it retries */
    uint64_t winner_waits_since;
    uint64_t step_patience_ns; /* how long its next transaction would give way to a follower's step */
    struct async *async;       /* NULL until it has used PP_ASYNC */
    struct pp_file *files;
    struct pp_stream *streams;
    uint32_t stream_count;
    uint32_t lookahead_pins;
    uint32_t spare_count;
    struct spare spares[CLEAN_BATCH];
    struct hands_share share;
    struct policy policy;

    char *bounce; /* a worker's own: see write.c */
    uint32_t bounce_pages;
    page_tag series_end; /* the last page of the writes to one file that it is making in a row, or 0 */
};

void bufmgr_layout(struct bufmgr *self, struct layout *layout, struct wal *wal);
/* For the launcher, before anyone joins. */
void bufmgr_init(struct bufmgr *self);
int bufmgr_join(struct bufmgr *self);
/* Frees this process's own memory, its files and streams too, and touches nothing shared. */
void bufmgr_leave(struct bufmgr *self);

struct reclaimed {
    uint32_t edits; /* undone */
    uint32_t locks;
    uint32_t pins;
};

/* Undoes the slot's open edits, and then frees what it holds. Needs no lock. */
struct reclaimed bufmgr_reclaim(struct bufmgr *self, uint32_t slot);

/* The I/O that holds the buffer, or 0. */
aio_ref bufmgr_io_of(const struct bufmgr *self, buffer_id buffer);

/* See extent.h. Two reads of either may differ. */

static inline uint32_t
bufmgr_size(const struct bufmgr *self)
{
    return (uint32_t) word_load(&self->extent->size);
}

static inline uint32_t
bufmgr_span(const struct bufmgr *self)
{
    return (uint32_t) word_load(&self->extent->span);
}

/*
 * A view may be read at any time, even of a buffer that the pool has lost since. In a memfd that read just
 * gets a page of zeros. In /dev/shm it would raise SIGBUS if that had filled up, so there a buffer is marked
 * before its first view, and then keeps its memory.
 */
static inline bool
bufmgr_keeps_for_views(const struct bufmgr *self, buffer_id buffer)
{
    return self->viewed_map && buffer < self->capacity &&
           (word_load(&self->viewed_map[buffer / 64]) >> buffer % 64 & 1);
}

static inline bool
bufmgr_may_be_viewed(const struct bufmgr *self, buffer_id buffer)
{
    return likely(!self->viewed_map) || bufmgr_keeps_for_views(self, buffer);
}

/* The caller pins it, so no shrink can be taking it away. */
static inline void
bufmgr_allow_views(const struct bufmgr *self, buffer_id buffer)
{
    if (!bufmgr_may_be_viewed(self, buffer))
        word_set(&self->viewed_map[buffer / 64], (AO_t) 1 << buffer % 64);
}

static inline struct descriptor *
bufmgr_descriptor(const struct bufmgr *self, buffer_id buffer)
{
    return &self->table.descriptors[buffer];
}

static inline bool
pattern_fits(const struct pattern *pattern, const AO_t *word)
{
    return (word_load(word) & pattern->mask) == pattern->bits;
}

/* This backend's, in a state word. */
static inline AO_t
bufmgr_visitor_bits(const struct bufmgr *self)
{
    return (AO_t) self->member->alone << BUFFER_VISITORS_SHIFT;
}

static inline buffer_id
bufmgr_end_of(const struct bufmgr *self, file_id file)
{
    return self->capacity + file;
}

static inline bool
bufmgr_is_end(const struct bufmgr *self, buffer_id buffer)
{
    return buffer >= self->capacity;
}

/* Of a pinned page, or of a file's end. */
static inline file_id
bufmgr_file_of(const struct bufmgr *self, buffer_id buffer)
{
    return bufmgr_is_end(self, buffer) ? buffer - self->capacity
                                       : tag_file(word_load(&bufmgr_descriptor(self, buffer)->tag));
}

static inline char *
bufmgr_page(const struct bufmgr *self, buffer_id buffer)
{
    return self->pages + ((size_t) buffer << self->page_shift);
}

/* By any slot but `except`. It misses no pin that was confirmed before the caller took the header lock. */
static inline bool
bufmgr_is_pinned_by_other(const struct bufmgr *self, buffer_id buffer, uint32_t except)
{
    slot_set visitors = state_visitors(word_load(&bufmgr_descriptor(self, buffer)->state));

    if (visitors == self->member->alone && visitors)
        return except != self->member->slot && holder_has(self->holder, buffer, HOLDS_PIN);
    return visitors && holders_any(&self->holders, visitors, buffer, HOLDS_PIN, except);
}

static inline bool
bufmgr_is_pinned(const struct bufmgr *self, buffer_id buffer)
{
    return bufmgr_is_pinned_by_other(self, buffer, NO_SLOT);
}

/* By any slot but `except`. */
static inline bool
bufmgr_is_shared_by_other(const struct bufmgr *self, buffer_id buffer, uint32_t except)
{
    slot_set readers = lwlock_readers(word_load(&bufmgr_descriptor(self, buffer)->lock.word));

    return holders_any(&self->holders, readers, buffer, HOLDS_SHARE, except);
}

/* A partial last page counts. */
static inline pp_block
bufmgr_blocks(const struct bufmgr *self, const struct file_entry *entry)
{
    return (word_load(&entry->bytes) + self->page_bytes - 1) >> self->page_shift;
}

/* Sets the message to "FILE, block N: what", and yields the negative errno. */
#define fail_page(self, tag, code, what) (bufmgr_describe((self), (tag), (what)), -(code))
void bufmgr_describe(const struct bufmgr *self, page_tag tag, const char *what) __attribute__((cold));
/* The same for whatever is in a pinned buffer, or for a file's end. */
#define fail_buffer(self, buffer, code, what) (bufmgr_describe_buffer((self), (buffer), (what)), -(code))
void bufmgr_describe_buffer(const struct bufmgr *self, buffer_id buffer, const char *what)
    __attribute__((cold));

#endif
