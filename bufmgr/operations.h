/* operations.h - the file operations, by their rows in worker/operations.c. */
#ifndef BUFMGR_OPERATIONS_H
#define BUFMGR_OPERATIONS_H

enum {
    OP_READ,
    OP_WRITE,
    OP_CLEAN,
    OP_CLEAN_AT_ANY_COST,
    OP_FLUSH,
    OP_SYNC,
    OP_SYNC_DIRECTORIES,
    OP_CHECKPOINT,
    OP_GROW,
    OP_EXTEND,
    OP_TRUNCATE,
    OP_EVICT,
    OP_VACATE,
    OP_SET_LOGGING,
    OP_MAKE_LOG_ROOM,
    OP_OPEN,
    OP_RENAME,
    OP_UNLINK,
    OP_SWEEP,
    OP_FIND_TO_WARM,
    OP_STEP,
    OPERATIONS
};

#endif
