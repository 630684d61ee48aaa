/* idle.h - stops a pool that has had no backend for idle_timeout. */
#ifndef PROC_IDLE_H
#define PROC_IDLE_H

#include "proc/launcher_state.h"

/* For each turn of the launcher's loop. Returns when it next wants one. */
uint64_t idle_tend(struct launcher *self);

#endif
