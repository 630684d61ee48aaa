/* control.h - orders to a running launcher. They take no backend slot. dir == NULL reads PINPOOL_DIR. */
#ifndef PROC_CONTROL_H
#define PROC_CONTROL_H

#include <stdbool.h>

/*
 * Returns once the pool's processes are gone. If a write fails, the pool stays, closed and with its pages,
 * for another try. `immediate` drops dirty pages. -ECONNREFUSED: no pool runs there.
 */
int control_stop(const char *dir, bool immediate);

/* A checkpoint at full speed. */
int control_checkpoint(const char *dir);

#endif
