/* kinds.h - the kinds of operation whose lines are counted. */
#ifndef BENCH_LINES_KINDS_H
#define BENCH_LINES_KINDS_H

#include "pinpool.h"

enum {
    PAGE_BYTES = 8192,
    POOL_PAGES = 16384,
    OWN_PAGES = 32 /* of each backend, which lie between the others' */
};

struct player {
    pp_backend *backend;
    pp_file *file;
    pp_stream *stream;
    unsigned index;
    uint64_t steps, random;
};

enum allowance {
    SHARES_NOTHING,
    SHARES_RARELY, /* under 0.05 lines for each operation */
    SHARES_VICTIM  /* the lines of buckets and of a victim, and the hand once for each stretch of its way */
};

struct kind {
    const char *title;
    void (*step)(struct player *player);
    enum allowance allowance;
    uint32_t file_pages; /* 0: each backend has a new file of its own */
    unsigned open_flags;
    uint32_t steps; /* of each backend, to warm up and then again to be counted */
    bool is_alone;  /* one backend, before the others have attached */
    bool cleans;    /* a checkpoint comes before each round of a backend's pages */
};

extern const struct kind all_kinds[];
extern const size_t kind_count;

/* Exits with the library's message if it is an error. */
int require(int status);

#endif
