/*
 * fence.h - keeps plain connections from a database whose file lacks what the pool or its log has, when no
 * process is left to hold a lock.
 *
 * The fence is a symbolic link under the name of the rollback journal, to the pool's directory of fences.
 * SQLite takes it for a hot journal, cannot open it, and gives up before it has read or changed anything.
 * The pool itself removes it at a clean stop and after a recovery: see docs/formats.md.
 */
#ifndef CONTRIB_SQLITE_LOGGED_FENCE_H
#define CONTRIB_SQLITE_LOGGED_FENCE_H

#include "contrib/sqlite/attachment.h"

enum fence_state {
    FENCE_DOWN,
    FENCE_UP,
    FENCE_HOT_JOURNAL, /* a plain writer was killed, and has left a real one */
};

/* An enum fence_state, or a negative errno: -EUCLEAN if the fence is another pool's. */
int fence_examine(struct attachment *attachment);
/* It is on disk when this returns. */
int fence_raise(struct attachment *attachment);
void fence_lower(const struct attachment *attachment);

#endif
