/*
 * control.h - orders to a running launcher, of any release. They take no backend slot. dir == NULL reads
 * PINPOOL_DIR. -ECONNREFUSED: no pool runs there.
 */
#ifndef PROC_CONTROL_H
#define PROC_CONTROL_H

#include "base/fields.h"

#include <sys/socket.h>

/*
 * Returns once the pool's processes are gone. If a write fails, the pool stays, closed and with its pages,
 * for another try. `immediate` drops dirty pages.
 */
int control_stop(const char *dir, bool immediate);

/* A checkpoint at full speed. */
int control_checkpoint(const char *dir);

struct description {
    struct ucred launcher; /* its pid is 0 if it is outside our pid namespace */
    struct fields fields;  /* see docs/protocol.md */
};

int control_describe(const char *dir, struct description *description);

/*
 * Returns once the settings are in force. `on_note` hears meanwhile what holds that up. The outcome has a
 * field for each setting that is "changed", or "pending" until a restart.
 */
int control_reload(const char *dir, const char *const settings[], bool reset,
                   void (*on_note)(const char *note), struct fields *outcome);

#endif
