/*
 * http.h - signed HTTP exchanges, many at a time, through libcurl. That is loaded at the first http_open(),
 * so a program that reaches no store never maps it. This knows nothing of what the answers mean, and tries
 * nothing twice.
 */
#ifndef REMOTE_HTTP_H
#define REMOTE_HTTP_H

#include "remote/credentials.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HTTP_MOST_HEADERS = 3,
    HTTP_HEADER_BYTES = 160,
    HTTP_COMPLAINT_BYTES = 1024
};

struct http;

struct http_exchange {
    /* The caller's. Only `body` and `into` must last beyond http_start(). */
    const char *method;
    const char *url;
    const char *headers[HTTP_MOST_HEADERS];
    const void *body;
    size_t body_bytes;
    char *into;  /* for the body of a success. If NULL, that is allocated, and is the caller's to free. */
    size_t room; /* the most that it may have */
    uint64_t deadline;

    /* The outcome. */
    int error; /* 0 if a whole answer came; -EMSGSIZE, -ENOMEM, -EKEYREJECTED for a certificate, or -EIO */
    long code;
    size_t bytes;
    char etag[HTTP_HEADER_BYTES], content_range[HTTP_HEADER_BYTES], bucket_region[HTTP_HEADER_BYTES];
    char complaint[HTTP_COMPLAINT_BYTES]; /* what went wrong, or the start of an answer that is no success */

    void *transfer, *header_list;
    size_t sent, allocated;
};

int http_open(const char *region, struct http **http);
/* No exchange is under way. */
void http_close(struct http *self);

int http_start(struct http *self, struct http_exchange *exchange, const struct credentials *credentials);
/* Moves them all along. Returns one that has ended, or NULL at the deadline. */
struct http_exchange *http_next(struct http *self, uint64_t deadline);
/* For one that is under way. */
void http_abandon(struct http *self, struct http_exchange *exchange);

#endif
