/* checkpoint.h - writes and syncs every file: on a timer, when asked, and last of all. */
#ifndef WORKER_CHECKPOINT_H
#define WORKER_CHECKPOINT_H

#include "bufmgr/bufmgr.h"

/* Between the launcher and the checkpointer. One that dies leaves `done` behind, so the next starts again. */
struct checkpoint_board {
    AO_t requested; /* the launcher's */
    AO_t done;      /* the checkpointer's, after the rest: the request that the last one covered */
    int status;
    bool pages_left; /* it failed, and trying again might save more */
    char message[ERROR_MESSAGE_BYTES];
};

/* At full speed, in any worker. `thorough` is as for sync_file(). */
int checkpoint_now(struct bufmgr *self, bool thorough);
bool checkpoint_left_pages(const struct bufmgr *self);

/* For the launcher, which hears of the end by SIGUSR1. Returns what `done` will then have reached. */
uint64_t checkpoint_request(const struct member *member, struct checkpoint_board *board);
/* How the last one that is done ended, with its message. */
int checkpoint_outcome(const struct checkpoint_board *board);
/* Returns when the checkpointer is dismissed, or the launcher is dead. */
void checkpointer_run(struct bufmgr *self, struct checkpoint_board *board);
/* For a deputy: saves the other files for as long as a checkpoint is stuck on some. */
void checkpointer_stand_in(struct bufmgr *self, struct checkpoint_board *board);

#endif
