/* stopping.h - the stages by which a pool stops: close the gate, write out, dismiss the workers. */
#ifndef PROC_STOPPING_H
#define PROC_STOPPING_H

#include "proc/launcher_state.h"

/* May be called again, at any stage. `immediate` drops the dirty pages. */
void stopping_begin(struct launcher *self, bool immediate);
/* Goes on to the next stage if it can. Returns when to call it again, should nothing else happen. */
uint64_t stopping_advance(struct launcher *self);
/* Tells everyone who asked for the stop how it went. */
void stopping_answer(struct launcher *self, int status);

#endif
