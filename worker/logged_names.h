/* logged_names.h - logs the renames and unlinks that concern logged files. See logging.h. */
#ifndef WORKER_LOGGED_NAMES_H
#define WORKER_LOGGED_NAMES_H

#include "bufmgr/bufmgr.h"

/*
 * The last step of deciding, once the call's subject and victim are set. `source` is NULL for an unlink, and
 * `target` if there is no such file. The others do nothing if this finds that no logged file is concerned.
 */
int logged_names_decide(struct bufmgr *self, struct call *call, const struct file_facts *source,
                        const struct file_facts *target);
int logged_names_intend(struct bufmgr *self, struct call *call);
/* Takes the operation's status, and returns that or an error of its own. If it succeeded, the victim is
 * unbound. */
int logged_names_conclude(struct bufmgr *self, struct call *call, int outcome);

/* For an open that has found a bound file under `path`: it may have been moved from outside. */
int logged_names_follow_move(struct bufmgr *self, struct call *call, file_id file, const char *path);

#endif
