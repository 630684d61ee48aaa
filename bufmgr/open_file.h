/* open_file.h - a backend's handle on a file. */
#ifndef BUFMGR_OPEN_FILE_H
#define BUFMGR_OPEN_FILE_H

#include "bufmgr/bufmgr.h"

struct pp_file {
    struct bufmgr *bufmgr;
    struct file_entry *entry;
    page_tag first_tag;
    uint64_t pages_out;
    uint32_t streams;
    file_id id;
    unsigned flags;
    bool is_writer;                   /* and counted as one */
    struct pp_file *next, **previous; /* the backend's */
};

int open_file_open(struct bufmgr *self, const char *path, unsigned flags, struct pp_file **file);
/* Has a worker make the file logged and bound, or not logged, as this handle's flags say. */
int open_file_set_logging(struct pp_file *file);
void open_file_close(struct pp_file *file);
void open_file_free_all(struct bufmgr *self);

/* As this backend sees it: with the growth that its transaction has yet to commit. */
static inline uint64_t
open_file_bytes(const struct pp_file *file)
{
    const struct bufmgr *self = file->bufmgr;
    uint64_t bytes = word_load(&file->entry->bytes);

    if (likely(self->grown_files == 0))
        return bytes;

    const struct descriptor *end = bufmgr_descriptor(self, bufmgr_end_of(self, file->id));

    return lwlock_owner(&end->lock) == self->member->slot + 1 ? max_u64(bytes, word_load(&end->edits))
                                                              : bytes;
}

/* A partial last page counts. */
static inline pp_block
open_file_blocks(const struct pp_file *file)
{
    return (open_file_bytes(file) + file->bufmgr->page_bytes - 1) >> file->bufmgr->page_shift;
}

static inline const char *
open_file_name(const struct pp_file *file)
{
    return storage_name(file->bufmgr->storage, file->id);
}

#endif
