/*
 * lookahead.h - how many pins a backend's streams may hold ahead of their callers.
 *
 * L1: the backends' quotas add up to half the pool at most. A backend raises its own and then adds them all
 * up, and backs down if that is too much. It asks for no more than its fair share, but one that was alone
 * keeps what it has pinned until it has used it.
 */
#ifndef BUFMGR_LOOKAHEAD_H
#define BUFMGR_LOOKAHEAD_H

#include "bufmgr/bufmgr.h"

/* How many of `wanted` more pins a stream may take that has `held`. */
uint32_t lookahead_allowance(struct bufmgr *self, uint32_t held, uint32_t wanted);

/* Counts pins that streams have taken or given up. */
static inline void
lookahead_account(struct bufmgr *self, int32_t change)
{
    self->lookahead_pins += (uint32_t) change;
    if (self->lookahead_pins == 0 && word_load(&self->quotas[self->member->slot]))
        word_store(&self->quotas[self->member->slot], 0);
}

#endif
