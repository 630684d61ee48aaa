/*
 * warmer.h - the worker of warm_restart=on. It reads back the blocks that the last pool held, and from then
 * on notes this pool's whenever a checkpoint asks. So no checkpoint does that work, and a list is never
 * replaced by that of a pool which is still filling.
 */
#ifndef WORKER_WARMER_H
#define WORKER_WARMER_H

#include "bufmgr/preload.h"

bool warmer_is_wanted(const struct member *member);
/* Returns when it is dismissed or no longer wanted. A note that was asked for is made first. */
void warmer_run(struct bufmgr *self);

/* For any worker. */
void warmer_request_note(struct bufmgr *self);
/* For the checkpointer: waits for the notes asked for so far, but not for long. */
void warmer_await_note(struct bufmgr *self);

/* Its two halves. The first is false if it was stopped before its end. */
bool warm_load(struct bufmgr *self);
int warm_note(const struct bufmgr *self);

/*
 * A rank is a heat in one byte. It falls with the logarithm of the wait until the page's next use, in eight
 * steps for each doubling.
 */
uint8_t warm_rank_of(uint32_t heat);
uint32_t warm_heat_of(uint8_t rank);

#endif
