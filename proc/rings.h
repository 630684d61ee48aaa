/* rings.h - the rings that the launcher makes before it forks, since none can be sent over a socket. */
#ifndef PROC_RINGS_H
#define PROC_RINGS_H

#include "proc/pool.h"

/* Settles io_method=auto, and notes why if it goes without. The forked `backends` get the first slots. */
int rings_make(struct pool *pool, uint32_t backends, struct first_error *refusal);
void rings_free(struct pool *pool);

#endif
