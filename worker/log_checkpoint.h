/*
 * log_checkpoint.h - the log's side of a checkpoint, under its lock.
 *
 *     begin: choose the redo epoch, and wait until all before it is durable
 *     (write the bound files)
 *     list: note them, with their sizes
 *     (sync them)
 *     finish: replace the checkpoint file, which frees the log before the redo epoch
 *
 * Once the pool has closed there is no redo epoch, and finishing says that nothing is left to replay.
 */
#ifndef WORKER_LOG_CHECKPOINT_H
#define WORKER_LOG_CHECKPOINT_H

#include "bufmgr/bufmgr.h"

struct log_checkpoint {
    bool is_last;
    char *bindings; /* the caller frees it */
    size_t bindings_bytes;
};

enum {
    LOG_IS_CHECKPOINTED = 1
};

/* Has anything been logged since the last one? */
bool log_checkpoint_is_owed(const struct bufmgr *self);

/* LOG_IS_CHECKPOINTED if there is nothing to do. */
int log_checkpoint_begin(struct bufmgr *self, struct log_checkpoint *checkpoint);
int log_checkpoint_list(struct bufmgr *self, struct log_checkpoint *checkpoint);
int log_checkpoint_finish(struct bufmgr *self, const struct log_checkpoint *checkpoint);

#endif
