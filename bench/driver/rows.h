/* rows.h - what is measured, by whom, and the speed that we aim for. */
#ifndef BENCH_DRIVER_ROWS_H
#define BENCH_DRIVER_ROWS_H

#include "bench/trial/job.h"

#include <stddef.h>

/* Bit N is contestants[N]. */
enum {
    PINPOOL = 1 << 0,
    PINPOOL_BASE = 1 << 1,
    PINPOOL_PAIR = 1 << 2,
    PINPOOL_PINNING = 1 << 3,
    POSTGRES_SYNC = 1 << 4,
    POSTGRES_WORKER = 1 << 5,
    POSTGRES_URING = 1 << 6,
    BDB = 1 << 7,
    PREAD = 1 << 8,
    MMAP = 1 << 9,
    FIO_URING = 1 << 10,
    FIO_LIBAIO = 1 << 11,
    LMDB = 1 << 12,
    SQLITE = 1 << 13,
    DISK_BUFFERED = 1 << 14,
    DISK_DIRECT = 1 << 15,
    SYSTEM_CALLS = 1 << 16,
    DEFAULT_VFS = 1 << 17,
    MMAP_SIZE = 1 << 18,
    GETS = 1 << 19,
    GETS_SAVED = 1 << 20,
    THE_WRITER = 1 << 21,
    NOT_PUBLISHING = 1 << 22,
    CONTESTANT_COUNT = 23,

    POSTGRES = POSTGRES_SYNC | POSTGRES_WORKER | POSTGRES_URING,
    FIO = FIO_URING | FIO_LIBAIO,
    RIVALS = POSTGRES | BDB,
    STORES = BDB | LMDB | SQLITE,
    DISK = DISK_BUFFERED | DISK_DIRECT,
    PLAIN_SQLITE = DEFAULT_VFS | MMAP_SIZE,
    PEERS = RIVALS | STORES | PLAIN_SQLITE | PREAD | MMAP | FIO | DISK | SYSTEM_CALLS | GETS | GETS_SAVED |
            THE_WRITER | NOT_PUBLISHING
};

struct contestant {
    const char *name;
    const char *title;
    const char *program;
    const char *variant;
};

extern const struct contestant contestants[CONTESTANT_COUNT];

/* Our speed over that of the best of `against`. */
struct goal {
    unsigned against;   /* 0 ends the list */
    double target;      /* 0: only reported */
    const char *figure; /* NULL: "ns" */
};

enum {
    MAX_GOALS = 2,
    MAX_ROUNDS = 99
};

struct row {
    const char *name;
    const char *group;
    const char *title;
    struct job job;
    unsigned others; /* who runs beside pinpool */
    struct goal goals[MAX_GOALS];
    bool is_slow;     /* gets fewer rounds by default */
    bool is_headline; /* its first goal is in the README */
};

extern const struct row rows[];
extern const size_t row_count;

#endif
