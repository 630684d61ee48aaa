/* worker.h - the main loops of the pool's own processes. */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

#include "worker/checkpoint.h"

void worker_join(struct bufmgr *self);
/* Returns once it is dismissed, the launcher is dead, or it is a deputy that is no longer needed. */
void worker_run(struct bufmgr *self, struct checkpoint_board *board);

#endif
