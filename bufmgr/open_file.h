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
    struct pp_file *next, **previous; /* the backend's */
};

int open_file_open(struct bufmgr *self, const char *path, unsigned flags, struct pp_file **file);
void open_file_close(struct pp_file *file);
void open_file_free_all(struct bufmgr *self);

static inline const char *
open_file_name(const struct pp_file *file)
{
    return storage_name(file->bufmgr->storage, file->id);
}

#endif
