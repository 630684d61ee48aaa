/*
 * fetch.h - brings a bucket's pages in, many requests at a time. It never waits.
 *
 * A read is tried again and again until it has all its pages. Each try asks for what is missing, as ranges
 * that cover neighbours together. What is shown may move on meanwhile, so the log is applied only by the last
 * try. Reads that follow each other through a file are run ahead of, in ever larger ranges.
 */
#ifndef REMOTE_FETCH_H
#define REMOTE_FETCH_H

#include "remote/nodes.h"
#include "remote/ranges.h"
#include "remote/trail.h"

enum {
    FETCH_RUNS = 16,
    FETCH_PENDING = 1
};

struct fetch_page {
    char *bytes;
    bool is_placed; /* it holds a page of an image, with that checksum */
    uint64_t checksum;
};

struct fetch_read {
    uint64_t file, block;
    uint32_t count; /* lowered to leave out a page that has failed, and all after it */
    struct fetch_page *pages;
};

/* Reads that have followed each other. */
struct fetch_run {
    uint64_t id; /* 0 until it is run ahead of */
    uint64_t file, first, end;
    uint64_t ahead;   /* the pages up to this block have been asked for */
    bool awaits_node; /* to ask for more */
    uint64_t began_at, used_at;
};

struct fetch {
    struct trail_state *shown;
    struct nodes *nodes;
    struct ranges ranges;
    uint32_t page_bytes;
    uint64_t most_bytes;    /* in ranges that are not spent. Only reading ahead heeds the bound. */
    uint64_t largest_range; /* less on a slow link */
    struct fetch_run runs[FETCH_RUNS];
    uint64_t last_run_id;
};

/* The caller opens `ranges.disk`. */
int fetch_init(struct fetch *self, const struct bucket *bucket, struct trail_state *shown,
               uint64_t most_bytes);

/* Comes once for each read, before its first try. */
void fetch_note(struct fetch *self, const struct fetch_read *read);
/*
 * 0: its pages are as they are shown now. FETCH_PENDING: try again when a request has ended. An error is that
 * of its first page: -ESTALE if the file is gone, and -ENOENT if an object is.
 */
int fetch_try(struct fetch *self, struct fetch_read *read);
/* Takes a request that has ended. Until fetch_tidy(), a failure is that of each read that needs it. */
void fetch_take(struct fetch *self, struct store_request *request);
/* Comes after all reads have had a try. True if it is to be called again soon. */
bool fetch_tidy(struct fetch *self);

/* The file, if it is there and has pages of our size. */
const struct manifest_file *fetch_find_file(struct trail_state *state, uint64_t id);

#endif
