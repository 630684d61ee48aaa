/* buffer_list.h - a list of buffers in a backend's own memory. Room is made first, so that adding cannot
 * fail. */
#ifndef BUFMGR_BUFFER_LIST_H
#define BUFMGR_BUFFER_LIST_H

#include "base/error.h"
#include "bufmgr/descriptor.h"

#include <stdlib.h>

struct buffer_list {
    buffer_id *buffers;
    uint32_t count, capacity;
};

static inline int
buffer_list_make_room(struct buffer_list *list)
{
    if (likely(list->count < list->capacity))
        return 0;

    uint32_t capacity = 2 * list->capacity + 64;
    buffer_id *grown = reallocarray(list->buffers, capacity, sizeof *grown);

    if (!grown)
        return fail_os(ENOMEM, "cannot keep track of another page");
    list->buffers = grown;
    list->capacity = capacity;
    return 0;
}

static inline void
buffer_list_add(struct buffer_list *list, buffer_id buffer)
{
    list->buffers[list->count++] = buffer;
}

#endif
