/* rows.c - the list of contestants and the list of rows. */
#include "bench/driver/rows.h"

#include "bench/trial/system.h"

const struct contestant contestants[CONTESTANT_COUNT] = {
    {"pinpool", "pinpool", "pinpool", ""},
    {"base", "base", "pinpool", ""},
    {"pinpool-pair", "pinpool, 2 processes", "pinpool", ""},
    {"pinpool-pinning", "pinning slot", "pinpool", ""},
    {"postgres-sync", "PostgreSQL sync", "postgres", "sync"},
    {"postgres-worker", "PostgreSQL worker", "postgres", "worker"},
    {"postgres-io_uring", "PostgreSQL io_uring", "postgres", "io_uring"},
    {"bdb", "Berkeley DB", "bdb", ""},
    {"pread", "pread", "kernel", "pread"},
    {"mmap", "mmap", "kernel", "mmap"},
    {"fio-io_uring", "fio io_uring", "fio", "io_uring"},
    {"fio-libaio", "fio libaio", "fio", "libaio"},
    {"lmdb", "LMDB", "lmdb", ""},
    {"sqlite", "SQLite WAL", "sqlite", "wal"},
    {"disk-buffered", "the disk", "disk", "buffered"},
    {"disk-direct", "the disk, direct", "disk", "direct"},
    {"syscalls", "system calls", "kernel", "syscalls"},
    {"vfs-default", "default VFS", "vfs", "default"},
    {"vfs-mmap", "`mmap_size`", "vfs", "mmap"},
    {"gets", "plain GETs", "gets", ""},
    {"gets-saved", "plain GETs, saved", "gets", "saved"},
    {"writer", "the writer", "remote", "writer"},
    {"unpublished", "not publishing", "logged", ""},
};

/* PostgreSQL's io_method matters only to reads from the file. A row that times none runs its default. */
enum {
    CACHES = POSTGRES_WORKER | BDB,
    KERNEL = PREAD | MMAP
};

#define SIZES(pool_mb, file_mb) .pool_pages = (pool_mb) *MB_PAGES, .pages = (file_mb) *MB_PAGES
#define SMALL SIZES(128, 8)
#define ONE_PAGE .pool_pages = 128 * MB_PAGES, .pages = 1
#define LARGE SIZES(1280, 1024)
#define MISSING SIZES(128, 2048)
#define TINY .pool_pages = 16, .pages = 2 * GB_PAGES
#define TABLE(pool_mb)                                                                                       \
    WORK_COUNT, .table = TABLE_ROWS, .rows = 20000000, .combine_pages = 8, .pool_pages = (pool_mb) *MB_PAGES
#define RECORDS SIZES(128, 0), .attached = true
#define ACCOUNTS .rows = 200000, .pool_pages = 128 * MB_PAGES
#define TRANSFERS(count) WORK_TRANSFER, ACCOUNTS, .processes = (count)
#define LOOKUPS(which) WORK_SQL, which, .rows = 800000, .pool_pages = 128 * MB_PAGES
#define CHORE(which) WORK_SQL, which, .rows = 80000, .pool_pages = 128 * MB_PAGES
#define PUBLISHED(ms) SIZES(128, 1024), .is_remote = true, .added_ms = (ms)

/* clang-format off */
const struct row rows[] = {
    {"hit", "cached", "hit, 8MB of pages",
     {WORK_READ, SMALL}, CACHES | KERNEL, .goals = {{.against = RIVALS, .target = 5}}, .is_headline = true},
    {"hot", "cached", "hit, two processes on one page",
     {WORK_READ, ONE_PAGE, .processes = 2}, CACHES | KERNEL,
     .goals = {{.against = RIVALS, .target = 12}}, .is_headline = true},
    {"hit-1gb", "cached", "hit, 1GB of pages",
     {WORK_READ, LARGE}, CACHES | KERNEL, .goals = {{.against = RIVALS, .target = 5}}},
    {"peek", "cached", "`pp_peek`, 8MB of pages",
     {WORK_PEEK, SMALL}, CACHES, .goals = {{.against = RIVALS, .target = 10}}},
    {"edit", "cached", "8-byte edit and commit, 8MB of pages",
     {WORK_EDIT, SMALL}, CACHES, .goals = {{.against = RIVALS, .target = 2.5}}, .is_headline = true},
    {"stream-sequential", "cached", "cached stream over 1GB, sequential",
     {WORK_STREAM, LARGE, .sequential = true}, CACHES | MMAP, .goals = {{.against = RIVALS, .target = 4}}},
    {"stream-random", "cached", "cached stream over 1GB, random",
     {WORK_STREAM, LARGE}, CACHES | MMAP, .goals = {{.against = RIVALS, .target = 5}}},

    {"hit-x8", "oversubscribed", "8 processes: hit, 8MB of pages",
     {WORK_READ, SMALL, .processes = 8}, PINPOOL_PAIR | CACHES,
     .goals = {{.against = PINPOOL_PAIR, .target = 0.7}, {.against = RIVALS}}, .is_slow = true},
    {"hot-x8", "oversubscribed", "8 processes: hit, one page",
     {WORK_READ, ONE_PAGE, .processes = 8}, PINPOOL_PAIR | CACHES,
     .goals = {{.against = PINPOOL_PAIR, .target = 0.7}, {.against = RIVALS}}, .is_slow = true},
    {"hit-1gb-x8", "oversubscribed", "8 processes: hit, 1GB of pages",
     {WORK_READ, LARGE, .processes = 8}, PINPOOL_PAIR | CACHES,
     .goals = {{.against = PINPOOL_PAIR, .target = 0.7}, {.against = RIVALS}}, .is_slow = true},
    {"peek-x8", "oversubscribed", "8 processes: `pp_peek`, 8MB of pages",
     {WORK_PEEK, SMALL, .processes = 8}, PINPOOL_PAIR | CACHES,
     .goals = {{.against = PINPOOL_PAIR, .target = 0.7}, {.against = RIVALS}}, .is_slow = true},
    {"edit-x8", "oversubscribed", "8 processes: edit, 8MB of pages",
     {WORK_EDIT, SMALL, .processes = 8}, PINPOOL_PAIR | CACHES,
     .goals = {{.against = PINPOOL_PAIR}, {.against = RIVALS}}, .is_slow = true},

    {"miss", "misses", "2GB in the OS cache: single random read",
     {WORK_READ, MISSING}, RIVALS | KERNEL,
     .goals = {{.against = RIVALS, .target = 1.25}, {.against = PREAD, .target = 0.8}}, .is_headline = true},
    {"miss-stream", "misses", "2GB in the OS cache: random stream",
     {WORK_STREAM, MISSING}, RIVALS | PREAD,
     .goals = {{.against = RIVALS, .target = 1.7}}, .is_headline = true},
    {"miss-bulk", "misses", "2GB in the OS cache: sequential bulk stream",
     {WORK_STREAM, MISSING, .sequential = true, .bulk = true}, RIVALS | PREAD,
     .goals = {{.against = RIVALS, .target = 1.5}}},
    {"tiny", "misses", "16-page pool: random stream, 1 backend",
     {WORK_STREAM, TINY}, RIVALS, .goals = {{.against = RIVALS, .target = 1.2}}},
    {"tiny-x4", "misses", "16-page pool: random streams, 4 backends",
     {WORK_STREAM, TINY, .processes = 4}, RIVALS, .goals = {{.against = RIVALS, .target = 1.5}}},
    {"count", "misses", "count 20M rows",
     {TABLE(128), .bulk = true}, POSTGRES, .goals = {{.against = POSTGRES, .target = 2}}, .is_slow = true},

    {"edit-miss", "writes", "random edits, file 16 times the pool, attached",
     {WORK_EDIT, SIZES(32, 512), .attached = true}, RIVALS,
     .goals = {{.against = RIVALS, .target = 2}}, .is_slow = true},
    {"checkpoint", "writes", "checkpoint of 1GB, buffered",
     {WORK_CHECKPOINT, LARGE}, CACHES, .goals = {{.against = RIVALS, .target = 1}}, .is_slow = true},
    {"checkpoint-direct", "writes", "checkpoint of 1GB, direct",
     {WORK_CHECKPOINT, LARGE, .direct = true}, POSTGRES_WORKER,
     .goals = {{.against = POSTGRES, .target = 4}}, .is_slow = true, .is_headline = true},

    {"direct-random", "direct", "direct random stream, forked",
     {WORK_STREAM, MISSING, .direct = true}, POSTGRES | FIO,
     .goals = {{.against = FIO, .target = 0.9}, {.against = POSTGRES}}},
    {"direct-attached", "direct", "direct random stream, attached",
     {WORK_STREAM, MISSING, .direct = true, .attached = true}, FIO, .goals = {{.against = FIO, .target = 0.95}}},
    {"direct-async", "direct", "direct random `PP_ASYNC` pins, one thread",
     {WORK_ASYNC, MISSING, .direct = true, .attached = true}, FIO, .goals = {{.against = FIO, .target = 0.85}}},
    {"direct-sequential", "direct", "direct sequential stream",
     {WORK_STREAM, MISSING, .direct = true, .sequential = true}, POSTGRES | FIO_URING,
     .goals = {{.against = POSTGRES, .target = 1}}},

    {"miss-writer", "calls", "a miss beside a busy writer, 99.9th percentile",
     {WORK_READ_BESIDE_WRITER, SIZES(32, 512), .processes = 2, .attached = true}, SYSTEM_CALLS,
     .goals = {{.against = SYSTEM_CALLS, .target = 0.5}}},
    {"open", "calls", "open and close of a known file",
     {WORK_OPEN, RECORDS}, SYSTEM_CALLS, .goals = {{.against = SYSTEM_CALLS, .target = 0.5}}},
    {"append", "calls", "append and flush of 100 bytes",
     {WORK_APPEND, RECORDS}, SYSTEM_CALLS, .goals = {{.against = SYSTEM_CALLS, .target = 0.1}}},
    {"sync-x16", "calls", "write and sync of 100 bytes, 16 processes",
     {WORK_SYNC, RECORDS, .processes = 16}, SYSTEM_CALLS, .goals = {{.against = SYSTEM_CALLS, .target = 1}}},
    {"python", "calls", "Python: a cached `pread` of 8kB",
     {WORK_PYTHON, SMALL}, SYSTEM_CALLS, .goals = {{.against = SYSTEM_CALLS, .target = 1}}},

    {"durable", "logged", "durable transfers, 1 process",
     {TRANSFERS(1), .durable = true}, STORES | DISK,
     .goals = {{.against = STORES}, {.against = DISK, .target = 0.85}}, .is_headline = true},
    {"durable-x16", "logged", "durable transfers, 16 processes",
     {TRANSFERS(16), .durable = true}, STORES,
     .goals = {{.against = STORES, .target = 2}}, .is_headline = true},
    {"nowait", "logged", "transfers, not waiting, 1 process",
     {TRANSFERS(1)}, STORES, .goals = {{.against = STORES, .target = 4}}, .is_headline = true},
    {"nowait-x2", "logged", "transfers, not waiting, 2 processes",
     {TRANSFERS(2)}, STORES, .goals = {{.against = STORES, .target = 4}}},
    {"sqlite", "logged", "SQLite with `logged=1`, durable, 1 process",
     {TRANSFERS(1), .durable = true, .in_sqlite = true}, SQLITE, .goals = {{.against = SQLITE, .target = 1}}},
    {"sqlite-x16", "logged", "SQLite with `logged=1`, durable, 16 processes",
     {TRANSFERS(16), .durable = true, .in_sqlite = true}, SQLITE, .goals = {{.against = SQLITE, .target = 3}}},
    {"replay", "logged", "recovery of 1GB of log, against reading it 3 times",
     {WORK_REPLAY, ACCOUNTS, .pages = GB_PAGES, .warmth = WARMTH_COLD}, DISK,
     .goals = {{.against = DISK, .target = 1}}, .is_slow = true},

    {"vfs-lookup", "vfs", "SQLite: lookups in one transaction",
     {LOOKUPS(SQL_LOOKUP)}, PLAIN_SQLITE,
     .goals = {{.against = DEFAULT_VFS, .target = 1.8}, {.against = MMAP_SIZE}}},
    {"vfs-lookup-wal", "vfs", "SQLite: a transaction for each lookup, WAL",
     {LOOKUPS(SQL_LOOKUP_EACH_WAL)}, PLAIN_SQLITE,
     .goals = {{.against = DEFAULT_VFS}, {.against = MMAP_SIZE}}},
    {"vfs-lookup-journal", "vfs", "SQLite: the same, rollback journal",
     {LOOKUPS(SQL_LOOKUP_EACH)}, PLAIN_SQLITE,
     .goals = {{.against = DEFAULT_VFS}, {.against = MMAP_SIZE}}},
    {"vfs-write", "vfs", "SQLite: writes with `cache_size=16`",
     {CHORE(SQL_WRITE)}, DEFAULT_VFS, .goals = {{.against = DEFAULT_VFS, .target = 0.8}}},
    {"vfs-rollback", "vfs", "SQLite: a large rollback",
     {CHORE(SQL_ROLLBACK)}, DEFAULT_VFS, .goals = {{.against = DEFAULT_VFS, .target = 0.8}}},
    {"vfs-recover", "vfs", "SQLite: hot-journal recovery",
     {CHORE(SQL_RECOVER)}, DEFAULT_VFS, .goals = {{.against = DEFAULT_VFS, .target = 0.8}}},
    {"vfs-open", "vfs", "SQLite: open, one query, close",
     {CHORE(SQL_CONNECT)}, DEFAULT_VFS, .goals = {{.against = DEFAULT_VFS, .target = 0.5}}},
    {"vfs-open-alone", "vfs", "SQLite: the same, with no other connection",
     {CHORE(SQL_CONNECT_ALONE)}, DEFAULT_VFS, .goals = {{.against = DEFAULT_VFS, .target = 0.5}}},

    {"warm", "restart", "warm restart of 1GB, to the old hit ratio",
     {WORK_WARM, LARGE, .warmth = WARMTH_COLD}, DISK, .goals = {{.against = DISK, .target = 0.8}}, .is_slow = true},
    {"warm-direct", "restart", "the same, direct",
     {WORK_WARM, LARGE, .warmth = WARMTH_COLD, .direct = true}, DISK,
     .goals = {{.against = DISK, .target = 0.8}}, .is_slow = true},

    {"remote-stream", "remote", "a follower's cold stream over 1GB",
     {WORK_FETCH, PUBLISHED(0)}, GETS, .goals = {{.against = GETS, .target = 0.7}}},
    {"remote-stream-20ms", "remote", "the same stream, 20 ms added",
     {WORK_FETCH, PUBLISHED(20)}, GETS, .goals = {{.against = GETS, .target = 0.7}}},
    {"remote-restore", "remote", "`pinpool restore` of 1GB",
     {WORK_RESTORE, PUBLISHED(0)}, GETS | GETS_SAVED,
     .goals = {{.against = GETS, .target = 0.7}, {.against = GETS_SAVED}}},
    {"remote-restore-20ms", "remote", "the same restore, 20 ms added",
     {WORK_RESTORE, PUBLISHED(20)}, GETS | GETS_SAVED,
     .goals = {{.against = GETS, .target = 0.7}, {.against = GETS_SAVED}}},
    {"remote-hit", "remote", "a follower's hit, 8MB of pages",
     {WORK_READ, SMALL, .is_remote = true}, THE_WRITER, .goals = {{.against = THE_WRITER, .target = 0.95}}},
    {"remote-durable", "remote", "publishing durable transfers, 1 process",
     {TRANSFERS(1), .durable = true, .is_remote = true}, NOT_PUBLISHING,
     .goals = {{.against = NOT_PUBLISHING, .target = 0.9}}},
    {"remote-durable-x16", "remote", "publishing durable transfers, 16 processes",
     {TRANSFERS(16), .durable = true, .is_remote = true}, NOT_PUBLISHING,
     .goals = {{.against = NOT_PUBLISHING, .target = 0.9}}},

    {"scale-128mb", "scaling", "128MB", {WORK_LIFE, SIZES(128, 8)}, .is_slow = true},
    {"scale-1280mb", "scaling", "1.25GB", {WORK_LIFE, SIZES(1280, 80)}, .is_slow = true},
    {"scale-8gb", "scaling", "8GB", {WORK_LIFE, SIZES(8192, 512)}, .is_slow = true},
    {"overhead", "memory", "1GB", {WORK_OVERHEAD, SIZES(1024, 0)}, .is_slow = true},
    {"handover", "recovery", "128MB", {WORK_HANDOVER, SMALL}, .is_slow = false},

    {"probe", "probe", "buffer table probe",
     {WORK_PROBE, SIZES(128, 0)}, POSTGRES_WORKER,
     .goals = {{POSTGRES, 3, "hit: median"}, {POSTGRES, 3, "miss: median"}}},

    {"scan-cold", "forwarding", "sequential, cold",
     {TABLE(3072), .bulk = true, .warmth = WARMTH_COLD}, .is_slow = true},
    {"scan-half", "forwarding", "sequential, half cached",
     {TABLE(3072), .bulk = true, .warmth = WARMTH_HALF_POOL}, .is_slow = true},
    {"scan-warm", "forwarding", "sequential, warm",
     {TABLE(3072), .bulk = true, .warmth = WARMTH_POOL}, .is_slow = true},
    {"ranges-half", "forwarding", "16 ranges, half cached",
     {TABLE(1024), .ranges = 16, .warmth = WARMTH_HALF_POOL}, .is_slow = true},
    {"ranges-warm", "forwarding", "16 ranges, warm",
     {TABLE(1024), .ranges = 16, .warmth = WARMTH_POOL}, .is_slow = true},
    {"ranges-cold", "forwarding", "16 ranges, cold",
     {TABLE(1024), .ranges = 16, .warmth = WARMTH_COLD}, .is_slow = true},

    {"slots", "slots", "count 1M cached rows of 500 bytes, borrowing slot",
     {WORK_COUNT, .table = TABLE_WIDE_ROWS, .rows = 1000000, .pool_pages = GB_PAGES, .warmth = WARMTH_POOL},
     PINPOOL_PINNING, .goals = {{.against = PINPOOL_PINNING}}},
};
/* clang-format on */

const size_t row_count = COUNT_OF(rows);
