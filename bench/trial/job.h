/* job.h - one piece of work, described in the same terms for every contestant. */
#ifndef BENCH_TRIAL_JOB_H
#define BENCH_TRIAL_JOB_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PAGE_BYTES = 8192,
    MB_PAGES = 128,
    GB_PAGES = 1024 * MB_PAGES,
    IO_DEPTH = 32, /* pinpool's default effective_io_concurrency, given to every contestant */
    MAX_PROCESSES = 16
};

enum work {
    WORK_READ,       /* pin, share lock, read, release */
    WORK_PEEK,       /* WORK_READ, for those that have nothing like pp_peek */
    WORK_EDIT,       /* pin, exclusive lock, change 8 bytes, commit, release */
    WORK_STREAM,     /* WORK_READ through a read stream, for those that have one */
    WORK_ASYNC,      /* WORK_READ with PP_ASYNC, IO_DEPTH at a time */
    WORK_CHECKPOINT, /* edit every page, then time writing and syncing them */
    WORK_COUNT,      /* count a table's rows */
    WORK_LIFE,       /* start, attach, reclaim, checkpoint */
    WORK_HANDOVER,   /* kill a lock holder while another backend waits */
    WORK_OVERHEAD,   /* shared memory that holds no page */
    WORK_PROBE,      /* the buffer table's operations, one by one */
    WORK_TRANSFER,   /* transactions that move money between two records: see contestants/transfers.h */
    WORK_REPLAY,     /* recover from a log of those, which is as long as `pages` */
    WORK_READ_BESIDE_WRITER, /* time each WORK_READ, while a second process overwrites pages */
    WORK_OPEN,               /* close a file and open it again */
    WORK_APPEND,             /* write a record at the end, and have it reach the kernel */
    WORK_SYNC,               /* overwrite a record in a page of its own, and have it reach the disk */
    WORK_SQL,                /* SQLite without the log: see enum sql */
    WORK_PYTHON,             /* copy a page into a bytes object: see contestants/python.py */
    WORK_WARM,               /* read back the pages that the last pool held */
    WORK_FETCH,              /* one pass over a file that is only in the object store */
    WORK_RESTORE,            /* the same, into a plain file */
    WORK_PREPARE             /* PostgreSQL only: make the table */
};

/* Such work is out of the public API's reach, so another version's library cannot be given it. */
static inline bool
work_needs_internals(enum work work)
{
    return work == WORK_OVERHEAD || work == WORK_PROBE;
}

static inline bool
work_is_logged(enum work work)
{
    return work == WORK_TRANSFER || work == WORK_REPLAY;
}

/* See contestants/calls.h. */
static inline bool
work_is_calls(enum work work)
{
    return work == WORK_READ_BESIDE_WRITER || work == WORK_OPEN || work == WORK_APPEND || work == WORK_SYNC;
}

/* See contestants/vfs.c. */
enum sql {
    SQL_LOOKUP,          /* random rows by key, all in one transaction */
    SQL_LOOKUP_EACH,     /* a transaction for each, with a rollback journal */
    SQL_LOOKUP_EACH_WAL, /* the same in WAL mode */
    SQL_WRITE,           /* fill, change and drop an indexed table */
    SQL_ROLLBACK,        /* of a change to every page */
    SQL_RECOVER,         /* the same change, whose writer was killed */
    SQL_CONNECT,         /* open, one lookup, close */
    SQL_CONNECT_ALONE    /* the same, with no other connection open */
};

enum table {
    TABLE_PAGES,     /* pages as work.h lays them out */
    TABLE_ROWS,      /* an int and 100 characters */
    TABLE_WIDE_ROWS, /* 500 bytes */
    TABLE_KINDS
};

/* Where the table's pages are when WORK_COUNT starts. */
enum warmth {
    WARMTH_OS_CACHE,
    WARMTH_COLD,      /* only on disk */
    WARMTH_HALF_POOL, /* in the OS cache, and a random half in the pool */
    WARMTH_POOL
};

struct job {
    enum work work;
    enum sql sql;
    enum table table;
    enum warmth warmth;
    uint32_t pool_pages;
    uint32_t pages;         /* it uses the file's first so many */
    uint32_t rows;          /* in the table */
    uint32_t processes;     /* 0 in the list of rows means 1 */
    uint32_t combine_pages; /* io_combine_limit; 0: the default */
    uint32_t ranges;        /* WORK_COUNT reads so many block ranges, a quarter of the table; 0: all of it */
    uint32_t added_ms;      /* to each request to the object store */
    bool sequential;        /* otherwise uniformly random */
    bool bulk;
    bool direct;
    bool durable;      /* each transfer waits for the disk */
    bool is_remote;    /* it needs an object store */
    bool follows;      /* pinpool: follow=on */
    bool in_sqlite;    /* pinpool: SQLite with logged=1, not the example's tree */
    bool attached;     /* pinpool: pp_attach, not a forked backend */
    bool pinning_slot; /* pinpool: HEAP_SLOT_PINS */
};

#endif
