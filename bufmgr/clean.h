/* clean.h - has the workers write dirty victims, without waiting for a file that hangs. */
#ifndef BUFMGR_CLEAN_H
#define BUFMGR_CLEAN_H

#include "bufmgr/bufmgr.h"

/*
 * Returns once some of the buffers may be clean, or once their files have turned out to be slow. `op` is
 * OP_CLEAN, or OP_CLEAN_AT_ANY_COST to write even pages that need a sync first. `wanted` is the file that the
 * buffer is for: that one is waited for however slow it is. -EINTR leaves the interrupt to be used up.
 */
int clean_buffers(struct bufmgr *self, aio_op op, const buffer_id *buffers, uint32_t count, file_id wanted);

/* NO_FILE if the buffer holds no page. Nothing holds the answer still. */
static inline file_id
clean_file_of(const struct bufmgr *self, buffer_id buffer)
{
    return tag_file(word_load(&bufmgr_descriptor(self, buffer)->tag));
}

#endif
