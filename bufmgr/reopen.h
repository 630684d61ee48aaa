/*
 * reopen.h - opens a file that the pool knows without troubling a worker, where that would have nothing to
 * do.
 *
 * The backend looks the name up itself, and changes nothing. At any doubt it leaves the open to the worker,
 * whose verdict is the one that counts. The caller marks the entry open and checks its generation either way.
 */
#ifndef BUFMGR_REOPEN_H
#define BUFMGR_REOPEN_H

#include "bufmgr/bufmgr.h"

struct found_entry {
    file_id file;
    uint64_t generation;
};

bool reopen_find(struct bufmgr *self, const char *path, unsigned flags, struct found_entry *found);

#endif
