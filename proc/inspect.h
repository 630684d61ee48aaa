/*
 * inspect.h - looks at a running pool through a read-only mapping, with no slot and no lock.
 * The pool moves meanwhile, so a listing is not one instant's picture.
 */
#ifndef PROC_INSPECT_H
#define PROC_INSPECT_H

#include "pinpool.h"
#include "shmem/settings.h"

struct inspector;

/* dir == NULL reads PINPOOL_DIR. -ECONNREFUSED: no pool runs there. */
int inspect_open(const char *dir, struct inspector **inspector);
void inspect_close(struct inspector *inspector);

enum {
    INSPECT_NOBODY = -1,
    INSPECT_PATH_BYTES = 1024,
    INSPECT_ERROR_BYTES = 512
};

struct pool_info {
    pid_t launcher_pid;       /* in the caller's pid namespace; INSPECT_NOBODY if it is outside that */
    bool open;                /* false once it is stopping, or its launcher is dead */
    struct settings settings; /* in force: "auto" is replaced by what was chosen */
    bool huge_pages;          /* the kernel gave them */
    uint64_t segment_bytes;
    uint64_t overhead_bytes; /* of those: neither pages nor edit logs */
    uint64_t uptime_ms;
    uint32_t slots;     /* backends, then workers */
    uint32_t all_slots; /* with those of deputies, which come and go */
    uint32_t handles;
};
void inspect_pool(struct inspector *inspector, struct pool_info *info);

struct settings_report inspect_settings(struct inspector *inspector);

struct remote_info {
    const char *role;                     /* "writer" or "follower" */
    char last_error[INSPECT_ERROR_BYTES]; /* any bytes; empty if there has been none */
};
/* False if the pool has no object store. */
bool inspect_remote(struct inspector *inspector, struct remote_info *info);

/* What pp_stat() knows. A name that ends in "_ns" is a time. */
struct stat_info {
    const char *name;
    const char *help;
    bool is_counter; /* only grows; otherwise a gauge */
    uint64_t value;
};
/* False past the last. */
bool inspect_stat(struct inspector *inspector, size_t index, struct stat_info *info);

struct file_info {
    char path[INSPECT_PATH_BYTES]; /* any bytes */
    unsigned format;               /* PP_SEGMENTED, PP_CHECKSUM, PP_POSTGRES */
    uint64_t bytes;
    uint32_t openers;
    bool is_logged;
};
/* file < max_files. False if that entry is unused. */
bool inspect_file(struct inspector *inspector, uint32_t file, struct file_info *info);

struct buffer_info {
    uint32_t file;
    pp_block block;
    bool valid, dirty, reading, writing;
    uint32_t usage;
    int exclusive_slot; /* or INSPECT_NOBODY */
    uint32_t pin_count;
    uint16_t pinned_by[MAX_BACKENDS]; /* slots; pin_count of them */
};
/* buffer < shared_buffers. False if it holds no page. */
bool inspect_buffer(struct inspector *inspector, uint32_t buffer, struct buffer_info *info);

struct process_info {
    pid_t pid; /* in the launcher's pid namespace; INSPECT_NOBODY if it is outside that */
    const char
        *role; /* "attached", "forked", "io worker", "file worker", "background writer", "checkpointer" */
    bool is_backend;
    uint32_t pins;
    const char *waits_for; /* NULL, "content lock", "readers", "pins", "io", "sync lock" */
    int64_t wait_buffer;   /* the buffer that it waits for, or INSPECT_NOBODY */
    int64_t wait_file;     /* the file whose end it waits for, or INSPECT_NOBODY */
    int holder_slot;       /* one that holds what it waits for, or INSPECT_NOBODY */
    uint32_t blocker_count;
    uint16_t blockers[MAX_BACKENDS]; /* the slots of all that do */
};
/* slot < all_slots. False if it is free, or the launcher's. */
bool inspect_process(struct inspector *inspector, uint32_t slot, struct process_info *info);

struct io_info {
    const char *operation; /* "read", "write", "sync", "truncate", ... */
    const char *state;     /* "staged", "queued", "running", "in ring", "done", "completing" */
    int started_by;        /* slot */
    int held_by;           /* slot, or INSPECT_NOBODY */
    int64_t file;          /* or INSPECT_NOBODY */
    pp_block block;
    uint32_t blocks; /* 0 unless it reads or writes */
};
/* handle < handles. False if it is idle. */
bool inspect_io(struct inspector *inspector, uint32_t handle, struct io_info *info);

/* Verifies the shared structures' invariants. Reports each broken one, and returns how many there are. */
typedef void inspect_report_fn(void *arg, const char *problem);
unsigned inspect_check(struct inspector *inspector, inspect_report_fn *report, void *arg);

#endif
