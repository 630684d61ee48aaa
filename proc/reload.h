/*
 * reload.h - the launcher's settings: reads them, and puts new ones in force while the pool runs.
 *
 * The values in force are in shared memory, and each process reads them there whenever it needs one. So a
 * store is all that most changes take, and no backend has to answer. For the others, see change.h.
 */
#ifndef PROC_RELOAD_H
#define PROC_RELOAD_H

#include "proc/launcher_state.h"

/* At the start: reads the settings for the first time. */
int reload_read_first(struct launcher *self, struct settings *settings);
/* Once the segment is made, and every "auto" decided: shows them as in force. */
void reload_publish_first(struct launcher *self);

/*
 * Reads them again, with the -c settings in `request`. A failure changes nothing. Otherwise `asker` is
 * answered when they are in force. Both are NULL for a SIGHUP.
 */
int reload_begin(struct launcher *self, struct peer *asker, const struct fields *request);
/* The asker has hung up: gives up those of its changes that are still under way. */
void reload_abandon(struct launcher *self, struct peer *asker);
/* For a restart: the -c settings, and how those in force differ from them. */
void reload_describe(const struct launcher *self, struct fields *fields);
/* For each turn of the launcher's loop. Returns when it next wants one. */
uint64_t reload_tend(struct launcher *self);

#endif
