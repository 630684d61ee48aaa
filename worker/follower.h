/*
 * follower.h - the one worker that a follower's opens, misses and steps go through.
 *
 * It never waits for one request: it keeps the handles that it has taken, and tries them again as answers
 * come. All that it knows can be rebuilt from the HEAD in the present moment, which is what its successor
 * does.
 */
#ifndef WORKER_FOLLOWER_H
#define WORKER_FOLLOWER_H

#include "bufmgr/step.h"
#include "remote/fetch.h"
#include "remote/state.h"

/* Returns once it is dismissed or the launcher is dead, or with an error if it cannot go on. */
int follower_run(struct bufmgr *bufmgr, struct remote_state *remote);

/* ---- follower_files.c: the file table, by what is shown ---- */

/* The file's ID in the bucket. */
static inline uint64_t
follower_id_of(const struct bufmgr *self, file_id file)
{
    return self->storage->files[file].identity.inode;
}

/* Does the call in a handle that we have taken. */
int follower_call(struct bufmgr *self, struct trail_state *shown, uint32_t handle);
/* Tries the step to a ready trail's next state. See step_try(). */
int follower_step(struct bufmgr *self, struct step_tries *tries, struct trail *trail);

#endif
