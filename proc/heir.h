/* heir.h - writes the pool out after the launcher's death. */
#ifndef PROC_HEIR_H
#define PROC_HEIR_H

#include "proc/pool.h"

/* For a worker whose launcher has died. Returns once the pool is written out, by this worker or another. */
void heir_take_over(struct pool *pool);

#endif
