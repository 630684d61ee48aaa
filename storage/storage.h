/*
 * storage.h - the table of files that the pool knows, and where their blocks live.
 *
 * An entry stays after its last close, for as long as the table has room, so that its pages stay cached.
 * file_table.h fills and empties them.
 *
 * S1: one entry for one file, whatever names lead to it.
 * S2: the first `disk_bytes` of a file exist on disk. The rest, up to `bytes`, is in dirty pages or is zero.
 * S3: a file's length on disk changes only under its `operation` claim. Page writes never extend it.
 */
#ifndef STORAGE_STORAGE_H
#define STORAGE_STORAGE_H

#include "base/descriptor.h"
#include "pinpool.h"
#include "shmem/gathering.h"
#include "shmem/lwlock.h"
#include "storage/page_check.h"
#include "storage/path.h"

typedef uint32_t file_id;

#define NO_FILE UINT32_MAX

enum {
    FORMAT_FLAGS = PP_SEGMENTED | PP_CHECKSUM | PP_POSTGRES,
    BLOCK_BITS = 44,
    MOST_FILES = 65536,
    MOST_SEGMENTS = INT32_MAX,
    SYNC_STRIPES = 8,
    DIRECTORY_LOCKS = 256
};

/* Fits every block number, at the smallest page size. */
#define LARGEST_FILE_BYTES ((uint64_t) MIN_PAGE_BYTES << BLOCK_BITS)

/* See sync.h. Each of the two sets has a word for each stripe of segments, and then one for the name. */
struct sync_state {
    struct lwlock lock; /* workers only; freed by the launcher after it has asked the holder's witness */
    AO_t failure;       /* generation << 16 | errno of a failed fsync */
    AO_t unsynced[SYNC_STRIPES + 1]; /* what has changed since the last sync began */
    AO_t
        syncing[SYNC_STRIPES + 1]; /* under the lock: taken from `unsynced`, and left by a syncer that dies */
};

/* See outside.h. Workers write these. One that dies leaves at worst a false alarm, which drops clean pages.
 */
struct outside_state {
    AO_t own_ctime_ns;    /* the latest that is the pool's own doing. Only raised. */
    AO_t unnoted_ns;      /* when it last made a change without asking for the ctime; 0 once it has asked */
    AO_t changed;         /* seen by a worker just before its own change hid the evidence */
    AO_t unmeasured;      /* it was last measured while another pool could still write it */
    AO_t growing_to;      /* under the claim: a growth that failed or died may have got this far */
    AO_t next_to_measure; /* under the claim: a segment */
};

/* See aio/claim.h. The counts only grow, whatever file the entry is for. */
struct turn {
    AO_t claim;
    AO_t begun;     /* the worker's, as it starts one */
    AO_t succeeded; /* the worker's: the highest number of one that did */
    struct gathering gathering;
};

enum write_lock_state {
    WRITE_LOCK_NONE,
    WRITE_LOCK_OFFERED, /* its keepers may have it, but the worker that took it has yet to say so, or died */
    WRITE_LOCK_HELD,
};

/* Does the log know a file by the number of its entry? See worker/logging.h. */
enum binding {
    FILE_UNBOUND,
    FILE_BOUND,
    FILE_IN_DOUBT
};

enum vetting {
    VETTED_NOT,
    VETTED_TO_READ,
    VETTED_TO_WRITE
};

struct file_entry {
    /* Read on every hit. */
    alignas(CACHE_LINE) AO_t operation; /* the claim: see aio/claim.h */
    AO_t bytes;                         /* raised by a commit, changed otherwise under the claim */

    /* Set before `generation` is made odd, which puts the entry in use. */
    AO_t generation;
    AO_t format;
    AO_t segment_pages; /* a plain file is one segment that is never full */
    AO_t epoch;         /* descriptors that were opened under another are stale */

    /* Under the claim, by a worker. If it dies the operation is run again. */
    AO_t disk_bytes;
    AO_t segments; /* that exist, empty ones too */

    alignas(CACHE_LINE) struct file_identity identity;

    /* By the call that has claimed the identity. */
    AO_t cell;              /* its place in the index */
    AO_t write_lock;        /* enum write_lock_state */
    AO_t file_system_limit; /* these two are set before any backend has it open for writing: see limits.h */
    AO_t limit;
    AO_t last_opened; /* for choosing an entry to reuse. Any opener raises it. */
    AO_t vetted;      /* enum vetting: what the opens under its present name have made ready */
    AO_t name_in_use; /* which of its two names; a rename fills the other one first */
    AO_t
        has_outsiders; /* was opened with PP_NO_FD, so others may use it beside the pool, under POSIX locks */

    AO_t only_warmed; /* the warmer entered it, and no program has opened it since */
    AO_t was_evicted; /* under the claim: it may be changing from outside, so the warmer leaves it alone */

    /* Under the claim: see worker/logging.h. */
    AO_t is_logged; /* its writers have PP_LOGGED */
    AO_t binding;   /* enum binding */

    AO_t orphanings; /* such a file has lost an opener, and its locks with it: write it out before they do */
    AO_t never_synced; /* an earlier writer may have left anything in the kernel's cache */
    AO_t reach;        /* no page at or past this byte, and past `bytes`, is cached. Only raised. */
    AO_t tail_write;   /* a claim, of the write of its partial last page: see bufmgr/write.c */
    struct turn flush_turn, sync_turn;
    struct outside_state outside;
    struct sync_state sync;

    /* A bit for each backend that has it open, set by that backend and cleared as its pins are. */
    AO_t openers[MAX_BACKENDS / 64];
    AO_t writers[MAX_BACKENDS / 64]; /* those of them that may change it */
};

struct file_names {
    char path[2][PATH_BYTES];
};

/* See file_table.c. */
struct index_cell {
    AO_t cell;
    AO_t reach; /* an identity whose home is here lies within this many cells. Only raised. */
};

struct file_table {
    /* The launcher's, but that a worker raises `watching`: see stall.h. */
    AO_t stuck_workers;
    AO_t watching;
    AO_t stale_epochs; /* counts epochs that have ended, for those who hold descriptors */
    AO_t entries_used; /* no entry at or above this was ever in use */
    AO_t orphanings;

    alignas(CACHE_LINE) AO_t tickets; /* anyone's: counts the calls on names */
    AO_t clock;                       /* anyone's: the source of `epoch` and `last_opened` */

    /* Workers only. */
    alignas(CACHE_LINE) AO_t retiring_hand; /* where the search for an entry to reuse goes on */
    AO_t name_changes;                      /* counts renames and unlinks, before they give up their claims */
    AO_t lock_changes;                      /* counts the write locks that the file worker may have missed */
    struct turn checkpoint_turn;
    AO_t sync_failure;      /* errno of the first failed fsync of anything */
    AO_t directory_failure; /* and of any directory */
    struct lwlock directory_locks[DIRECTORY_LOCKS];

    /* By worker. The launcher's. */
    AO_t asking_witness[MAX_OWN_SLOTS];
    AO_t lock_answers[MAX_OWN_SLOTS];
};

struct cached_descriptor;
struct keeper;
struct shown_task;

/* One process's view. */
struct storage {
    struct member *member;
    struct file_table *table;
    struct file_entry *files;
    struct file_names *names;
    struct index_cell *index;
    struct shown_task *tasks; /* by worker */
    /* Bitmaps by file. The first two are hints, which file_table.c confirms. */
    AO_t *taken;        /* clear for an entry that is free */
    AO_t *maybe_closed; /* set for one that nobody has open */
    AO_t *opened;       /* one for each backend: covers the files that it has open */
    uint32_t index_mask, bitmap_words;
    uint32_t page_bytes;
    int dir_fd; /* in a backend, good only within the call that recalled it from the next */
    struct kept_descriptor directory; /* a backend's */

    uint32_t *open_counts, *write_counts; /* a backend's, by file */
    struct cached_descriptor *descriptors;
    uint32_t descriptor_count, descriptor_limit;
    uint64_t stale_epochs_seen;
    int (*witness_sockets)[2]; /* by worker; NULL in a backend */
    struct keeper *keeper;     /* the launcher's and the file worker's */
    int lock_sockets[2];
    uint64_t lock_changes_seen;
    uint64_t last_file_system_limit;
};

void storage_layout(struct storage *self, struct layout *layout, struct member *member);
int storage_join(struct storage *self);
/* Frees this process's own memory and descriptors, and touches nothing shared. */
void storage_leave(struct storage *self);
/* Gives up the slot's claims. */
void storage_reclaim(struct storage *self, uint32_t slot);

static inline bool
storage_in_use(const struct storage *self, file_id file)
{
    return word_load(&self->files[file].generation) & 1;
}

static inline file_id
storage_entries_used(const struct storage *self)
{
    return (file_id) word_load(&self->table->entries_used);
}

/* May be torn if the file is being renamed, so check what it leads to, or use it only in messages. */
static inline const char *
storage_name(const struct storage *self, file_id file)
{
    return self->names[file].path[word_load(&self->files[file].name_in_use) & 1];
}

static inline uint64_t
storage_segment_bytes(const struct storage *self, file_id file)
{
    return word_load(&self->files[file].segment_pages) * self->page_bytes;
}

/* How many blocks from `block` on are in the same segment. */
static inline uint64_t
storage_blocks_in_segment(const struct storage *self, file_id file, pp_block block)
{
    uint64_t pages = word_load(&self->files[file].segment_pages);

    return pages - (block < pages ? block : block % pages);
}

/* How much of a file of `bytes` lies in that segment. */
static inline uint64_t
storage_part_in_segment(const struct storage *self, file_id file, uint64_t segment, uint64_t bytes)
{
    uint64_t segment_bytes = storage_segment_bytes(self, file);

    return min_u64(bytes - min_u64(bytes, segment * segment_bytes), segment_bytes);
}

static inline uint64_t
storage_segment_pages_for(const struct storage *self, unsigned format)
{
    if (format & PP_POSTGRES)
        return POSTGRES_SEGMENT_PAGES;
    return format & PP_SEGMENTED ? self->member->settings.segment_size : (uint64_t) 1 << BLOCK_BITS;
}

static inline AO_t
bitmap_bit(uint32_t index)
{
    return (AO_t) 1 << index % 64;
}

static inline uint32_t
storage_openers(const struct storage *self, file_id file)
{
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < self->member->max_backends; slot += 64)
        count += (uint32_t) __builtin_popcountl(word_load(&self->files[file].openers[slot / 64]));
    return count;
}

static inline void
storage_note_maybe_closed(struct storage *self, file_id file)
{
    if (!(word_load(&self->maybe_closed[file / 64]) & bitmap_bit(file)))
        word_set(&self->maybe_closed[file / 64], bitmap_bit(file));
}

/* A backend's first open of a file sets its bit, with a full barrier, and its last close clears it. */
void storage_note_open(struct storage *self, file_id file);
void storage_note_close(struct storage *self, file_id file);
/* The same for its handles that may write, while it has the file open. */
void storage_add_writer(struct storage *self, file_id file);
void storage_drop_writer(struct storage *self, file_id file);
bool storage_has_writers(const struct storage *self, file_id file);

#endif
