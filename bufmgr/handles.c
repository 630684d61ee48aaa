/* handles.c - the memory for a backend's handles. It comes in blocks that never move. */
#include "bufmgr/handles.h"

#include "base/error.h"

#include <stdlib.h>

enum {
    BLOCK_HANDLES = 127
};

struct handle_block {
    struct handle handles[BLOCK_HANDLES];
    struct handle_block *next;
};

int
handles_add_block(struct handles *handles)
{
    struct handle_block *block = calloc(1, sizeof *block);

    if (!block)
        return fail_os(ENOMEM, "cannot keep track of another pin");
    block->next = handles->blocks;
    handles->blocks = block;
    for (int i = BLOCK_HANDLES; i-- > 0;)
        handle_give_back(handles, &block->handles[i]);
    return 0;
}

void
handles_free_all(struct handles *handles)
{
    for (struct handle_block *block = handles->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *handles = (struct handles){0};
}
