/* bufmgr.h - the buffer manager's shared regions, and one process's view of them. */
#ifndef BUFMGR_BUFMGR_H
#define BUFMGR_BUFMGR_H

#include "aio/call.h"
#include "bufmgr/buftable.h"
#include "bufmgr/operations.h"
#include "bufmgr/repeats.h"

enum {
    CLEAN_BATCH = 32,
};

struct clock {
    AO_t hand;        /* ticks so far; anyone adds */
    AO_t wake_writer; /* the tick at which the background writer wants to be woken, or 0 */
    AO_t writer_wanted;
};

struct edit_log;

struct bufmgr {
    /* What a hit reads. */
    const AO_t *unforked; /* the kernel zeroes it in a child */
    const struct lifeline *gate;
    struct buftable table;
    struct holder holder;
    char *pages;
    unsigned page_shift;
    struct repeats repeats;
    struct member *member;

    struct storage *storage;
    struct aio *aio;
    uint32_t buffers;
    uint32_t page_bytes;
    struct holders holders;
    struct clock *clock;
    AO_t *quotas; /* by backend: see lookahead.h */
    AO_t *dirty_maps;
    uint32_t dirty_map_words;
    char *edit_logs;
    uint32_t edit_log_bytes; /* of records */

    /* A backend's own. */
    struct edit_log *log;
    struct pp_file *files;
    struct pp_stream *streams;
    uint32_t stream_count;
    uint32_t lookahead_pins;
    uint32_t spare_count;
    buffer_id spares[CLEAN_BATCH]; /* good victims, when last seen */

    char *bounce; /* a worker's own: see write.c */
};

void bufmgr_layout(struct bufmgr *self, struct layout *layout, struct aio *aio);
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
/* The rest, which takes a pass over the pool: only a process that was killed can have left these. */
void bufmgr_reclaim_short_locks(struct bufmgr *self, uint32_t slot);

/* The I/O that holds the buffer, or 0. */
aio_ref bufmgr_io_of(const struct bufmgr *self, buffer_id buffer);

static inline struct descriptor *
bufmgr_descriptor(const struct bufmgr *self, buffer_id buffer)
{
    return &self->table.descriptors[buffer];
}

static inline char *
bufmgr_page(const struct bufmgr *self, buffer_id buffer)
{
    return self->pages + ((size_t) buffer << self->page_shift);
}

static inline bool
bufmgr_is_pinned(const struct bufmgr *self, buffer_id buffer)
{
    return holders_any(&self->holders, buffer, HOLDERS_PINS, &(struct holder){0});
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

#endif
