/* orders.h - what the launcher does for each request on its socket. */
#ifndef PROC_ORDERS_H
#define PROC_ORDERS_H

#include "proc/launcher_state.h"

/* Takes the order of each peer that has spoken, and answers those whose checkpoint is done. */
void orders_serve(struct launcher *self);

#endif
