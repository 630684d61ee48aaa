/*
 * handles.h - what lies behind each pp_page, in the backend's own memory.
 *
 * A pp_page is a plain value, and a program can keep a copy of one that it has released. So it holds only the
 * address of a handle and that handle's serial number, which moves on at the release. Handles are freed only
 * at pp_detach, so a stale copy is always recognised, whatever has become of its buffer.
 */
#ifndef BUFMGR_HANDLES_H
#define BUFMGR_HANDLES_H

#include "bufmgr/descriptor.h"

struct handle {
    uint64_t serial;
    union {
        struct pp_file *file;
        struct handle *next_free;
    };
    buffer_id buffer;
    unsigned mode;  /* of the lock that was taken through it: PP_SHARED, PP_EXCLUSIVE or 0 */
    uint64_t depth; /* how many pp_unlock calls it takes to give that up */
};

struct handle_block;

struct handles {
    struct handle *free;
    struct handle_block *blocks;
};

int handles_add_block(struct handles *handles);
void handles_free_all(struct handles *handles);

/* There is a free one. */
static inline struct handle *
handle_take(struct handles *handles)
{
    struct handle *handle = handles->free;

    handles->free = handle->next_free;
    return handle;
}

static inline int
handle_take_free(struct handles *handles, struct handle **handle)
{
    int status = likely(handles->free) ? 0 : handles_add_block(handles);

    if (unlikely(status < 0))
        return status;
    *handle = handle_take(handles);
    return 0;
}

static inline void
handle_give_back(struct handles *handles, struct handle *handle)
{
    handle->serial++;
    handle->next_free = handles->free;
    handles->free = handle;
}

#endif
