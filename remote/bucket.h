/* bucket.h - reads a bucket's objects from a store, for callers that can wait. */
#ifndef REMOTE_BUCKET_H
#define REMOTE_BUCKET_H

#include "remote/manifest.h"
#include "remote/store.h"

struct bucket {
    struct store *store;
    uint64_t patience_ms; /* for each request; 0 for no limit */
    struct bucket_head head;
    char etag[STORE_ETAG_BYTES]; /* of HEAD */
};

/* ---- Requests, for store_start() ---- */

uint64_t bucket_deadline(const struct bucket *self);
void bucket_ask_for_head(const struct bucket *self, struct store_request *request);
void bucket_ask_for_base(const struct bucket *self, uint64_t id, struct store_request *request);
void bucket_ask_for_log(const struct bucket *self, const struct bucket_head *head, uint64_t number,
                        struct store_request *request);
/* For the bytes from that ref's on: its own, or a run of neighbours'. */
void bucket_ask_for_range(const struct bucket *self, const struct bucket_ref *first, size_t bytes, void *into,
                          struct store_request *request);

/* store_result() for an object that HEAD leads to: if that is missing, it is -EBADMSG. */
int bucket_result(const struct store_request *request);

/* ---- Whole steps ---- */

/* Sets `head` and `etag`. -ENOENT if nothing has ever been published there. */
int bucket_read_head(struct bucket *self);
/* For a pool that is to hold the files of the HEAD that has been read. */
int bucket_check_page_size(const struct bucket *self, uint32_t page_bytes);
/* Applies head->base, if there is one, to an empty manifest. */
int bucket_read_base(const struct bucket *self, const struct bucket_head *head, struct manifest *manifest);
/* The HEAD that is kept in head->base, which is not 0. */
int bucket_read_previous(const struct bucket *self, const struct bucket_head *head,
                         struct bucket_head *previous);
int bucket_read_node(const struct bucket *self, const struct bucket_ref *ref, struct bucket_node *node);

typedef int bucket_visit_fn(void *arg, uint64_t number, struct bucket_records records);

/* Visits head->base, if there is one. */
int bucket_visit_base(const struct bucket *self, const struct bucket_head *head, bucket_visit_fn *visit,
                      void *arg);
/* Fetches many at a time, and visits them in order, until a visit returns other than 0. Returns that. */
int bucket_read_logs(const struct bucket *self, const struct bucket_head *head, uint64_t first, uint64_t last,
                     bucket_visit_fn *visit, void *arg);

#endif
