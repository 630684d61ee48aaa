/*
 * storage.h - the table of files that the pool knows, and where their blocks live.
 *
 * Only the file worker fills and empties entries. An entry stays after its last close, for as long as the
 * table has room, so that its pages stay cached.
 *
 * S1: one entry for one file, whatever names lead to it.
 * S2: the first `disk_bytes` of a file exist on disk. The rest, up to `bytes`, is in dirty pages or is zero.
 * S3: a file's length on disk changes only under its `operation` claim. Page writes never extend it.
 */
#ifndef STORAGE_STORAGE_H
#define STORAGE_STORAGE_H

#include "base/descriptor.h"
#include "pinpool.h"
#include "shmem/lwlock.h"
#include "storage/path.h"

typedef uint32_t file_id;

#define NO_FILE UINT32_MAX

enum {
    FORMAT_FLAGS = PP_SEGMENTED | PP_CHECKSUM | PP_POSTGRES,
    BLOCK_BITS = 44
};

/* Fits every block number, at the smallest page size. */
#define LARGEST_FILE_BYTES ((uint64_t) MIN_PAGE_BYTES << BLOCK_BITS)

/* See sync.h. */
struct sync_state {
    struct lwlock lock; /* workers only; freed by the launcher after it has asked the holder's witness */
    AO_t unsynced;      /* what has changed since the last sync began */
    AO_t syncing;       /* under the lock: taken from `unsynced`, and left here by a syncer that dies */
    AO_t failure;       /* generation << 16 | errno of a failed fsync */
};

struct file_entry {
    /* Read on every hit. */
    alignas(CACHE_LINE) AO_t operation; /* the claim: see aio/call.h */
    AO_t bytes;                         /* raised by a commit, changed otherwise under the claim */

    /* Set by the file worker before it makes `generation` odd, which puts the entry in use. */
    AO_t generation;
    AO_t format;
    AO_t segment_pages; /* a plain file is one segment that is never full */
    AO_t epoch;         /* descriptors that were opened under another are stale */

    /* Under the claim, by a worker. If it dies the operation is run again. */
    AO_t disk_bytes;
    AO_t segments; /* that exist, empty ones too */

    alignas(CACHE_LINE) struct file_identity identity;
    AO_t writable;        /* the file worker holds its flock */
    AO_t newly_locked;    /* it was last measured while another pool could still write it */
    AO_t never_synced;    /* an earlier writer may have left anything in the kernel's cache */
    AO_t last_opened;     /* for choosing an entry to reuse */
    AO_t name_in_use;     /* which of its two names; a rename fills the other one first */
    AO_t reach;           /* no page at or past this byte, and past `bytes`, is cached. Only raised. */
    AO_t changed_ns;      /* the latest ctime that is the pool's own doing. Only raised. */
    AO_t changed_outside; /* seen by a worker just before its own change hid the evidence */
    AO_t
        has_outsiders; /* was opened with PP_NO_FD, so others may use it beside the pool, under POSIX locks */
    AO_t orphanings; /* such a file has lost an opener, and its locks with it: write it out before they do */
    struct sync_state sync;

    /* A bit for each backend that has it open, set by that backend and cleared as its pins are. */
    AO_t openers[MAX_BACKENDS / 64];
};

struct file_names {
    char path[2][PATH_BYTES];
};

struct file_table {
    AO_t entries_used; /* no entry at or above this was ever in use */
    AO_t clock;        /* the source of `epoch` and `last_opened`. Workers only. */
    AO_t stale_epochs; /* counts epochs that have ended, for those who hold descriptors */
    AO_t sync_failure; /* errno of the first failed fsync of anything */
    AO_t orphanings;
    struct sync_state directories;
    AO_t asking_witness[MAX_WORKERS];
};

struct cached_descriptor;
struct write_lock;

/* One process's view. */
struct storage {
    struct member *member;
    struct file_table *table;
    struct file_entry *files;
    struct file_names *names;
    uint32_t page_bytes;
    int dir_fd; /* in a backend, good only within the call that recalled it from the next */
    struct kept_descriptor directory; /* a backend's */

    uint32_t *open_counts; /* a backend's, by file */
    struct cached_descriptor *descriptors;
    uint32_t descriptor_count, descriptor_limit;
    uint64_t stale_epochs_seen;
    int (*witness_sockets)[2];      /* by worker; NULL in a backend */
    struct write_lock *write_locks; /* the launcher's and the file worker's, by file */
    int lock_sockets[2];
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

uint64_t storage_segment_pages_for(const struct storage *self, unsigned format);
file_id storage_find(const struct storage *self, const struct file_identity *identity);
uint32_t storage_openers(const struct storage *self, file_id file);

/* A backend's first open of a file sets its bit, with a full barrier, and its last close clears it. */
void storage_note_open(struct storage *self, file_id file);
void storage_note_close(struct storage *self, file_id file);

/* What a file looks like on disk, all its segments together. */
struct file_survey {
    struct file_facts facts; /* bytes and changed_ns are of the whole */
    uint64_t segments;
};

/* For the file worker. */
file_id storage_free_entry(const struct storage *self);
void storage_register(struct storage *self, file_id file, const char *path, unsigned format,
                      const struct file_survey *survey);
void storage_retire(struct storage *self, file_id file);
/* A file is looked for under both names, so it can be found on either side of a rename. */
void storage_offer_name(struct storage *self, file_id file, const char *path);
void storage_adopt_name(struct storage *self, file_id file, const char *path);

/* Wakes the workers to close their stale descriptors, which hold a flock and an unlinked file's space. */
void storage_recall_descriptors(struct storage *self);

/* Under the claim, with no clean page cached: believes the disk again. */
void storage_adopt_survey(struct storage *self, file_id file, const struct file_survey *survey);

#endif
