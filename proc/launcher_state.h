/* launcher_state.h - all that the launcher knows: for launcher.c, and for the parts that it calls.  */
#ifndef PROC_LAUNCHER_STATE_H
#define PROC_LAUNCHER_STATE_H

#include "proc/children.h"
#include "proc/deputies.h"
#include "proc/overrides.h"
#include "proc/resize.h"

enum stage {
    STAGE_OPEN,
    STAGE_WRITING_OUT,
    STAGE_KEEPING_PAGES, /* writing out failed */
    STAGE_PUBLISHING,    /* the rest of the commits, to an object store */
    STAGE_DISMISSING,
};

/* See idle.c. */
struct idleness {
    uint64_t since;      /* 0 while there is a backend */
    uint64_t admissions; /* by then: a backend can come and go between two looks */
    uint64_t checkpoint; /* the request that comes before the stop, or 0 */
};

/* See reload.c. */
struct reload {
    struct overrides overrides;
    struct settings at_start; /* with "auto" still undecided */
    struct settings wanted;   /* as last read. Its sizes count the pool's pages, whatever its page_size. */
    struct settings_origins origins;
    struct settings goal; /* as much of that as needs no restart */
    uint64_t under_way;
    char note[CHANGE_NOTE_BYTES]; /* the last that was told */
};

struct launcher {
    const struct launch *launch;
    struct pool pool;
    struct directory directory;
    struct peers peers;
    struct children children;
    struct deputies deputies;
    struct idleness idleness;
    struct reload reload;
    struct resize resize;
    struct pollfd *polls;
    int signal_fd;
    bool holds_lifelines;
    struct first_error ring_refusal; /* for the log, which opens later */

    /* Changed by stopping.c alone. */
    enum stage stage;
    uint64_t last_checkpoint; /* the request that writes the pool out */
    bool dropped_pages;       /* by an immediate stop */
    struct first_error outcome;
};

#endif
