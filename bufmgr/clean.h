/* clean.h - has the workers write dirty victims, without waiting for a file that hangs. */
#ifndef BUFMGR_CLEAN_H
#define BUFMGR_CLEAN_H

#include "bufmgr/bufmgr.h"

/*
 * Returns once some of the buffers may be clean, or once their files have turned out to be slow. `op` is
 * OP_CLEAN, or OP_CLEAN_AT_ANY_COST to write even pages that need a sync first. `wanted` is the file that the
 * buffer is for: that one is waited for however slow it is, which stops its writers from taking the whole
 * pool.
 */
int clean_buffers(struct bufmgr *self, aio_op op, const buffer_id *buffers, uint32_t count, file_id wanted);

#endif
