/* scan.h - what the parts of `pinpool scan` share. */
#ifndef CLI_SCAN_SCAN_H
#define CLI_SCAN_SCAN_H

#include "base/error.h"
#include "cli/cli.h"
#include "cli/scan/control.h"
#include "contrib/postgres/heap.h"

#include <atomic_ops.h>
#include <limits.h>

/* ---- Which blocks (blocks.c) ---- */

struct block_range {
    pp_block first;
    pp_block end; /* one past the last, or PP_END for the end of the file */
};

/* Sorted and disjoint. */
struct block_list {
    struct block_range *ranges;
    size_t count;
};

/* Reads "0-99,500,900-". The caller frees list->ranges, also after a failure. */
int block_list_parse(const char *text, struct block_list *list);
/* How many blocks it names in a file of that size. -ERANGE if one is past the end. */
int block_list_count(const struct block_list *list, uint64_t file_pages, uint64_t *blocks);

/* A place in a list. It starts zeroed and only moves forward. */
struct block_cursor {
    size_t range;
    uint64_t blocks_before;
};
/* The list's nth block, from 0. */
pp_block block_list_at(const struct block_list *list, struct block_cursor *cursor, uint64_t nth);

/* ---- Which pool (target.c) ---- */

struct scan_target {
    char dir[PATH_MAX];
    char path[PATH_MAX]; /* relative to dir */
    bool is_private;
};

int scan_target_find(const struct arguments *arguments, bool is_postgres, struct scan_target *target);

/* ---- A private pool (private_pool.c) ---- */

/* In memory that the backends share. */
struct scan_failure {
    AO_t count;
    char message[ERROR_MESSAGE_BYTES]; /* by whoever took `count` from 0 */
};

/* Keeps the message if it is the first, and stops the other backends. */
void scan_abandon(struct scan_failure *failure, const char *message);

struct private_pool {
    const char *dir;
    const char *const *defaults; /* settings, NULL-ended; or NULL */
    const char *const *given;    /* the user's, which win */
    int backends;
    pp_main_fn *fn;
    void *arg;
};

void private_pool_run(const struct private_pool *pool, struct scan_failure *failure);

/* ---- PostgreSQL: one relation (relation.c), or all (cluster.c) ---- */

#define NOT_AT_REST "running, or not shut down cleanly: pages may be out of date, or look torn"

struct relation {
    char path[2 * PATH_MAX]; /* of its first segment */
    enum {
        CHECKSUMS_UNKNOWN,
        CHECKSUMS_ON,
        CHECKSUMS_OFF
    } checksums;
    enum relation_home home;
    char data_dir[PATH_MAX];
    bool has_control;
    struct pg_control control;
};

/* Fills a zeroed relation. `file` is the user's name for the target. */
void relation_examine(struct relation *relation, const struct scan_target *target, const char *file);
/* Reads around the pool, and checks nothing. */
int relation_read_page(const struct relation *relation, pp_block block, void *page);
/* After the scan: NULL, or the state of its server if the files may not hold all that it has committed. */
const char *relation_doubt(const struct relation *relation);

/* The operand is a data directory. Returns the exit code. */
int scan_cluster(const struct arguments *arguments);

/* ---- The work on one file (backend.c) ---- */

enum scan_figure {
    SCAN_HITS,
    SCAN_READS,
    SCAN_BLOCKS_READ,
    SCAN_POOL_FIGURES, /* those above are the pool's */

    SCAN_PAGES = SCAN_POOL_FIGURES,
    SCAN_BYTES,
    SCAN_INDEX_PAGES,
    SCAN_PAGES_WITH_CHECKSUM,
    SCAN_PAGES_WITHOUT_CHECKSUM,
    SCAN_LIVE_ROWS,
    SCAN_DEAD_ROWS,
    SCAN_UNDECIDED_ROWS,
    SCAN_FIGURES
};

/* Only its backend writes it, and it is read after that one has ended. */
struct scan_share {
    uint64_t figures[SCAN_FIGURES];
    uint64_t started_ns, ended_ns;
};

/* In memory that the backends share, be they processes or threads. */
struct scan {
    /* Fixed before they start. */
    const struct arguments *arguments;
    struct scan_target target;
    struct relation relation; /* zeros without --postgres */
    struct block_list blocks;
    unsigned format; /* flags for pp_open */
    int backends;
    bool shows_progress;
    int bad_blocks_fd; /* an array of pp_block, in the order found */

    AO_t file_bytes_plus_one; /* 0 until the first backend has looked */
    AO_t blocks_claimed;
    AO_t pages_done;
    AO_t bad_pages;
    struct scan_failure failure;
    size_t page_bytes; /* by backend 0 */

    struct scan_share shares[];
};

/* A pp_main_fn, whose `arg` is the scan. */
int scan_backend_run(pp_backend *backend, int index, void *arg);

/* ---- Output (progress.c, report.c) ---- */

struct progress {
    uint64_t total_pages;
    size_t page_bytes;
    uint64_t started_ns, drawn_ns;
};

/* Each prints on stderr, over the progress bar. It is redrawn a few times a second at most. */
void progress_draw(struct progress *progress, uint64_t pages_done);
void progress_hide(void);

/* Returns the exit code. */
int scan_report(const struct scan *scan);

#endif
