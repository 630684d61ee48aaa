/* commit.h - ends a backend's open edits, one way or the other. Its locks stay. */
#ifndef BUFMGR_COMMIT_H
#define BUFMGR_COMMIT_H

#include "bufmgr/edit_log.h"

/* An error means that they were rolled back. */
int commit_edits(struct bufmgr *self);
void commit_roll_back(struct bufmgr *self);

/* Finishes or undoes what the slot's backend left, from any point. Returns how many edits it undid. */
uint32_t commit_reclaim(struct bufmgr *self, uint32_t slot);
/* After this no commit succeeds. */
void commit_freeze_all(struct bufmgr *self);

#endif
