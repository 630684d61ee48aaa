/* operations.c - the table of file operations. To add one, number it in bufmgr/operations.h and give it a
 * row. */
#include "worker/operations.h"

#include "bufmgr/read.h"
#include "bufmgr/step.h"
#include "bufmgr/vacate.h"
#include "bufmgr/write.h"
#include "worker/calls.h"

/*
 * What changes a file's length goes to QUEUE_PAGES, so that it never waits behind another file's sync. A
 * truncate or an evict holds its file's readers off from the moment that it is queued.
 */
const struct operation operations[OPERATIONS] = {
    [OP_READ] = {"read", QUEUE_PAGES, .is_read = true, .asks_store = true, .prepare = read_prepare,
                 .complete = read_complete},
    [OP_WRITE] = {"write", QUEUE_PAGES, .prepare = write_prepare, .complete = write_complete},

    [OP_CLEAN] = {"clean", QUEUE_PAGES, .errand = run_clean},
    [OP_CLEAN_AT_ANY_COST] = {"clean", QUEUE_PAGES, .syncs_segments = true, .errand = run_clean_at_any_cost},

    [OP_FLUSH] = {"flush", QUEUE_FILES, CLAIM_FLUSH_TURN, .run = run_flush},
    [OP_SYNC] = {"sync", QUEUE_FILES, CLAIM_SYNC_TURN, .run = run_sync},
    [OP_SYNC_DIRECTORIES] = {"sync directory", QUEUE_FILES, .run = run_sync_directories},
    [OP_CHECKPOINT] = {"checkpoint", QUEUE_FILES, CLAIM_CHECKPOINT_TURN, .run = run_checkpoint},

    [OP_GROW] = {"grow", QUEUE_PAGES, CLAIM_FILE, .syncs_segments = true, .run = run_grow},
    [OP_EXTEND] = {"extend", QUEUE_PAGES, CLAIM_FILE, HOLD_END, .syncs_segments = true,
                   .needs_open_pool = true, .run = run_extend},
    [OP_TRUNCATE] = {"truncate", QUEUE_PAGES, CLAIM_FILE, HOLD_PINS | HOLD_WRITES | HOLD_END,
                     .syncs_segments = true, .needs_open_pool = true, .run = run_truncate},
    [OP_EVICT] = {"evict", QUEUE_PAGES, CLAIM_FILE, HOLD_PINS | HOLD_END, .syncs_segments = true,
                  .needs_open_pool = true, .asks_store = true, .run = run_evict},
    [OP_VACATE] = {"vacate", QUEUE_PAGES, CLAIM_FILE, HOLD_ONE_BUFFER, .syncs_segments = true,
                   .needs_open_pool = true, .run = vacate_run},

    [OP_SET_LOGGING] = {"set logging", QUEUE_FILES, CLAIM_FILE, HOLD_LOGGING, .needs_open_pool = true,
                        .run = run_set_logging},
    [OP_MAKE_LOG_ROOM] = {"make room in the log", QUEUE_FILES, .errand = run_make_log_room},

    /* These find out what to claim only as they run: see names.h. */
    [OP_OPEN] = {"open", QUEUE_NAMES, .needs_open_pool = true, .asks_store = true, .run = run_open},
    [OP_RENAME] = {"rename", QUEUE_NAMES, .needs_open_pool = true, .run = run_rename},
    [OP_UNLINK] = {"unlink", QUEUE_NAMES, .needs_open_pool = true, .run = run_unlink},
    [OP_SWEEP] = {"sweep", QUEUE_NAMES, .asks_store = true, .run = run_sweep},
    [OP_FIND_TO_WARM] = {"find to warm", QUEUE_NAMES, .needs_open_pool = true, .run = run_find_to_warm},

    /* The follower's own. Others only ever complete it. */
    [OP_STEP] = {"step", QUEUE_PAGES, .complete = step_complete},
};
