/*
 * store.h - one process's requests to an S3-compatible store, many at a time.
 *
 * A request that fails in a way that may pass is tried again, with a growing pause, until its deadline. The
 * exception is a conditional write, which may have been made though its answer was lost: only its caller can
 * find that out.
 */
#ifndef REMOTE_STORE_H
#define REMOTE_STORE_H

#include "base/clock.h"
#include "base/error.h"
#include "remote/address.h"
#include "remote/http.h"

enum {
    STORE_KEY_BYTES = 128,
    STORE_ETAG_BYTES = HTTP_HEADER_BYTES,
    STORE_UNCHANGED = 1
};

enum store_verb {
    STORE_GET,
    STORE_PUT,
    STORE_DELETE,
    STORE_LIST, /* for store_list() */
    STORE_VERBS
};

struct store_request {
    /* The caller's. The request, and all that it points to, stay where they are until it has ended. */
    enum store_verb verb;
    char key[STORE_KEY_BYTES]; /* after the prefix */
    const void *body;          /* PUT */
    void *into;    /* GET. If NULL, it is allocated, and after a success is the caller's to free. */
    size_t length; /* of the body; or of the range; or the most that a whole object may have */
    bool is_range;
    uint64_t offset;
    bool if_absent;      /* PUT */
    const char *if_etag; /* PUT: only over this version. GET: only if it is no longer this version. */
    uint64_t deadline;   /* or NO_DEADLINE */
    uint64_t not_before; /* of the first try */
    void *context;

    /*
     * 0, STORE_UNCHANGED, or:
     *   -ENOENT   no such object
     *   -EBADMSG  it is shorter than the range, or longer than `length`
     *   -ESTALE   a write's condition did not hold, and it was not made
     *   -EAGAIN   a conditional write may or may not have been made, or may still be
     *   -EIO      no good answer by the deadline
     * Any other will not pass by itself: a wrong key, bucket, region, clock or certificate.
     */
    int status;
    size_t bytes; /* that came */
    char etag[STORE_ETAG_BYTES];
    char message[ERROR_MESSAGE_BYTES]; /* of the last try that failed */

    const char *query;
    struct http_exchange exchange;
    unsigned tries;
    bool has_been_refused, is_awaited;
    uint64_t retry_at;
    struct store_request *next;
};

/* Every try counts. */
struct store_totals {
    uint64_t requests[STORE_VERBS];
    uint64_t bytes_sent, bytes_received;
    uint64_t failures; /* without the answers -ENOENT and -ESTALE */
    char last_failure[ERROR_MESSAGE_BYTES];
};

struct store {
    struct address address;
    struct store_totals totals;
    bool wants_bare_etags; /* without their quotes: store_probe() finds out */
    /* The caller's, or NULL. store_await() calls it every few milliseconds, and gives up if it fails. */
    int (*meanwhile)(void *arg);
    void *arg;

    struct http *http;
    struct credentials credentials;
    uint64_t credentials_read_at;
    uint32_t under_way;
    struct store_request *pausing; /* between tries, or ended before the first */
};

/* Sends nothing yet. See address_parse() for the arguments. */
int store_open(const char *url, const char *endpoint, const char *region, struct store **store);
/* No request is under way. It takes NULL too. */
void store_close(struct store *self);

void store_start(struct store *self, struct store_request *request);
/* Moves them all along. Returns one that has ended; or NULL at the deadline, or at once if none is under way.
 */
struct store_request *store_next(struct store *self, uint64_t deadline);
/* A write may still be made. */
void store_abandon(struct store *self, struct store_request *request);

/* The status of a request that has ended. A failure's message becomes this thread's. */
int store_result(const struct store_request *request);

/* For a request that store_next() is not to return. */
void store_start_awaited(struct store *self, struct store_request *request);
/* Its result. It is no longer under way, whatever that is. Others go on, and are left for store_next(). */
int store_await(struct store *self, struct store_request *request);
/* Both of those. */
int store_do(struct store *self, struct store_request *request);

/* ---- Made of several requests: see store_list.c and store_probe.c ---- */

typedef int store_visit_fn(void *arg, const char *name, uint64_t bytes, time_t modified);

/*
 * Visits the objects that lie right in `folder`, which is empty or ends in a slash, in the order of their
 * names, until a visit fails. Each page of the listing may take `patience_ms`.
 */
int store_list(struct store *self, const char *folder, uint64_t patience_ms, store_visit_fn *visit,
               void *arg);

/* Writes and deletes an object. -ENOTSUP if the store ignores the conditions on writes. */
int store_probe(struct store *self, uint64_t deadline);

/* Copies the text of the first element of that name between `xml` and `end`. False if there is none that
 * fits. */
bool store_xml_text(const char *xml, const char *end, const char *name, char *text, size_t room);
/* Appends `text` to a URL, with all but the unreserved characters, and any in `kept`, percent-encoded. */
void store_append_encoded(char *url, size_t room, const char *text, const char *kept);

#endif
