/* store.c - requests to an S3-compatible store: making them, reading their answers, and trying again. */
#include "remote/store.h"

#include "shmem/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

enum {
    URL_BYTES = 8192,
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 2000,
    CREDENTIALS_LAST_S = 60,
    MEANWHILE_MS = 5,
    TRY_AGAIN = 2
};

int
store_open(const char *url, const char *endpoint, const char *region, struct store **store)
{
    struct store *self = calloc(1, sizeof *self);
    int status =
        self ? address_parse(url, endpoint, region, &self->address) : fail_os(ENOMEM, "cannot reach %s", url);

    if (status == 0 && (status = http_open(self->address.region, &self->http)) == 0)
        status = credentials_read(&self->credentials);
    if (status < 0) {
        store_close(self);
        return status;
    }
    self->credentials_read_at = clock_now();
    *store = self;
    return 0;
}

void
store_close(struct store *self)
{
    if (!self)
        return;
    if (self->http)
        http_close(self->http);
    explicit_bzero(&self->credentials, sizeof self->credentials);
    free(self);
}

void
store_append_encoded(char *url, size_t room, const char *text, const char *kept)
{
    for (size_t used = strlen(url); *text && used + sizeof "%00" <= room; text++)
        used += (size_t) (strchr(UNRESERVED, *text) || strchr(kept, *text)
                              ? snprintf(url + used, room - used, "%c", *text)
                              : snprintf(url + used, room - used, "%%%02X", (unsigned char) *text));
}

/* Returns what follows it. Only ASCII has to be escaped, so no store spells more than that by number. */
static const char *
decode_entity(const char *at, char *character)
{
    static const char *const names[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    char *end;

    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strncmp(at, names[i], strlen(names[i])) == 0) {
            *character = "&<>\"'"[i];
            return at + strlen(names[i]);
        }
    }
    if (at[1] == '#') {
        unsigned long code = at[2] == 'x' ? strtoul(at + 3, &end, 16) : strtoul(at + 2, &end, 10);

        if (*end == ';') {
            *character = (char) code;
            return end + 1;
        }
    }
    return at + 1;
}

bool
store_xml_text(const char *xml, const char *end, const char *name, char *text, size_t room)
{
    char tag[64];
    size_t tag_length = (size_t) snprintf(tag, sizeof tag, "<%s>", name);
    const char *start = memmem(xml, (size_t) (end - xml), tag, tag_length);
    const char *stop = start ? memchr(start + tag_length, '<', (size_t) (end - start) - tag_length) : NULL;

    *text = '\0';
    if (!stop || (size_t) (stop - start) - tag_length >= room)
        return false;
    (void) snprintf(text, room, "%.*s", (int) ((size_t) (stop - start) - tag_length), start + tag_length);
    for (const char *from = text; (*text = *from); text++)
        from = *from == '&' ? decode_entity(from, text) : from + 1;
    return true;
}

/* ---- One try ---- */

static void
reread_credentials(struct store *self)
{
    self->credentials_read_at = clock_now();
    (void) credentials_read(&self->credentials); /* the file may be half rewritten; the old ones then stay */
}

static void
format_condition(const struct store *self, const struct store_request *request, char *header, size_t room)
{
    const char *etag = request->if_etag;
    int quoted = self->wants_bare_etags && *etag == '"';

    (void) snprintf(header, room, "%s: %.*s", request->verb == STORE_PUT ? "If-Match" : "If-None-Match",
                    quoted ? (int) strcspn(etag + 1, "\"") : STORE_ETAG_BYTES, etag + quoted);
}

static int
begin_try(struct store *self, struct store_request *request)
{
    static const char *const methods[STORE_VERBS] = {"GET", "PUT", "DELETE", "GET"};
    bool reads = request->verb == STORE_GET || request->verb == STORE_LIST;
    char url[URL_BYTES];
    char range[HTTP_HEADER_BYTES];
    char condition[2 * STORE_ETAG_BYTES] = "If-None-Match: *";

    if (request->verb == STORE_LIST) {
        (void) snprintf(url, sizeof url, "%s/?%s", self->address.bucket_url, request->query);
    } else {
        (void) snprintf(url, sizeof url, "%s/", self->address.bucket_url);
        store_append_encoded(url, sizeof url, self->address.prefix, "/");
        store_append_encoded(url, sizeof url, request->key, "/");
    }
    (void) snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, request->offset,
                    request->offset + request->length - 1);
    if (request->if_etag)
        format_condition(self, request, condition, sizeof condition);
    request->exchange =
        (struct http_exchange){.method = methods[request->verb],
                               .url = url,
                               .headers = {request->is_range ? range : NULL,
                                           request->if_etag || request->if_absent ? condition : NULL},
                               .body = request->body,
                               .body_bytes = reads ? 0 : request->length,
                               .into = request->into,
                               .room = reads ? request->length : 0,
                               .deadline = request->deadline};
    if (clock_now() > self->credentials_read_at + CREDENTIALS_LAST_S * NS_PER_S)
        reread_credentials(self);
    request->tries++;
    self->totals.requests[request->verb]++;

    int status = http_start(self->http, &request->exchange, &self->credentials);

    request->exchange.url = request->exchange.headers[0] = request->exchange.headers[1] = NULL;
    return status;
}

static bool
is_conditional_write(const struct store_request *request)
{
    return request->verb == STORE_PUT && (request->if_absent || request->if_etag);
}

/* What the store says beyond its code is left out, as it can quote the key and the token. */
static int
read_refusal(const struct store *self, const struct store_request *request, const char *code)
{
    const struct http_exchange *exchange = &request->exchange;

    if (strcmp(code, "NoSuchBucket") == 0)
        return fail(ENXIO, "the bucket does not exist");
    if (strcmp(code, "RequestTimeTooSkewed") == 0)
        return fail(ETIME, "this machine's clock is too far from the store's");
    if (strcmp(code, "InvalidAccessKeyId") == 0)
        return fail(EACCES, "the store does not know the access key");
    if (strcmp(code, "SignatureDoesNotMatch") == 0)
        return fail(EACCES, "the secret key is wrong");
    if (strstr(code, "Token"))
        return fail(EACCES, "the session token has expired, or is wrong (%s)", code);
    if (strcmp(code, "AuthorizationHeaderMalformed") == 0 || strcmp(code, "InvalidRegion") == 0 ||
        exchange->code / 100 == 3)
        return fail(EINVAL, "the bucket is not at this endpoint in region %s%s%s", self->address.region,
                    *exchange->bucket_region ? ", but in " : "", exchange->bucket_region);
    if (exchange->code == 401 || exchange->code == 403)
        return fail(EACCES, "these credentials are not allowed to do that (%s)", code);
    return fail(exchange->code == 501 ? ENOTSUP : EINVAL, "the store refused it with status %ld %s",
                exchange->code, code);
}

static int
read_success(const struct store_request *request)
{
    const struct http_exchange *exchange = &request->exchange;
    const char *range = exchange->content_range;

    if (!request->is_range)
        return 0;
    if (exchange->code == 206 ? strtoull(range + strcspn(range, "0123456789"), NULL, 10) != request->offset
                              : request->offset != 0)
        return fail(EBADMSG, "the store sent another range than was asked for");
    return exchange->bytes == request->length ? 0 : fail(EBADMSG, "the object is cut short");
}

/* TRY_AGAIN has a message too. */
static int
read_answer(const struct store *self, const struct store_request *request)
{
    const struct http_exchange *exchange = &request->exchange;
    char code[64];

    if (exchange->error == -EMSGSIZE)
        return fail(EBADMSG, "the object is longer than the %zu bytes that it may have", request->length);
    if (exchange->error == -ENOMEM)
        return fail_os(ENOMEM, "cannot take the object in");
    if (exchange->error == -EKEYREJECTED)
        return fail(EKEYREJECTED, "%s; AWS_CA_BUNDLE can name a file of certificates to trust",
                    exchange->complaint);
    if (exchange->error < 0)
        return error_format("%s", exchange->complaint), TRY_AGAIN;
    if (exchange->code / 100 == 2)
        return read_success(request);

    store_xml_text(exchange->complaint, exchange->complaint + strlen(exchange->complaint), "Code", code,
                   sizeof code);
    code[strspn(code, UNRESERVED)] = '\0';
    if (exchange->code == 304 && request->verb == STORE_GET && request->if_etag)
        return STORE_UNCHANGED;
    if (is_conditional_write(request) && (exchange->code == 412 || strcmp(code, "NoSuchKey") == 0))
        return fail(ESTALE, "somebody else has written it");
    /* With no code it is from a gateway, or from some other server, and says nothing about the object. */
    if (exchange->code == 404 && *code && strcmp(code, "NoSuchBucket") != 0)
        return request->verb == STORE_DELETE ? 0 : fail(ENOENT, "there is no such object");
    if (exchange->code == 416)
        return fail(EBADMSG, "the object is cut short");
    if ((exchange->code >= 500 && exchange->code != 501) || exchange->code == 408 || exchange->code == 409 ||
        exchange->code == 429 || strcmp(code, "RequestTimeout") == 0 || strcmp(code, "IncompleteBody") == 0)
        return error_format("the store answered with status %ld %s", exchange->code, code), TRY_AGAIN;
    return read_refusal(self, request, code);
}

/* ---- From try to try ---- */

static void
set_aside(struct store *self, struct store_request *request, int status, uint64_t until)
{
    struct store_request **end = &self->pausing;

    while (*end)
        end = &(*end)->next;
    request->status = status;
    request->retry_at = until;
    request->next = NULL;
    *end = request;
}

static void
note_failure(struct store *self, struct store_request *request, int status)
{
    static const char *const doings[STORE_VERBS] = {"read", "write", "delete", "list"};

    error_format("cannot %s %s/%s: %s", doings[request->verb], self->address.name, request->key,
                 error_message());
    (void) snprintf(request->message, sizeof request->message, "%s", error_message());
    if (status == -ENOENT || status == -ESTALE)
        return;
    self->totals.failures++;
    memcpy(self->totals.last_failure, request->message, sizeof request->message);
}

/* The low bits of the clock keep requests that failed together from coming back together. */
static uint64_t
time_of_next_try(const struct store_request *request)
{
    uint64_t now = clock_now();
    uint64_t pause =
        min_u64((uint64_t) FIRST_PAUSE_MS << min_u64(request->tries - 1, 16), LONGEST_PAUSE_MS) * NS_PER_MS;

    return now + pause / 2 + now * UINT64_C(0x9e3779b97f4a7c15) % (pause / 2);
}

static void
end_try(struct store *self, struct store_request *request)
{
    struct http_exchange *exchange = &request->exchange;
    int status = read_answer(self, request);
    uint64_t retry_at = time_of_next_try(request);

    self->totals.bytes_sent += exchange->sent;
    self->totals.bytes_received += exchange->bytes;
    if (status == 0) {
        request->into = exchange->into;
        request->bytes = exchange->bytes;
        memcpy(request->etag, exchange->etag, sizeof request->etag);
    } else if (exchange->allocated) {
        free(exchange->into);
    }
    if (status < 0 || status == TRY_AGAIN)
        note_failure(self, request, status);

    /* A refusal wrote nothing, so even a conditional write may be tried again with fresh credentials. */
    if (status == -EACCES && !request->has_been_refused) {
        request->has_been_refused = true;
        reread_credentials(self);
        set_aside(self, request, TRY_AGAIN, 0);
    } else if (status == TRY_AGAIN && is_conditional_write(request)) {
        set_aside(self, request, -EAGAIN, 0);
    } else if (status == TRY_AGAIN) {
        set_aside(self, request, retry_at < request->deadline ? TRY_AGAIN : -EIO, retry_at);
    } else {
        set_aside(self, request, status, 0);
    }
}

static void
try_now(struct store *self, struct store_request *request)
{
    int status = begin_try(self, request);

    if (status < 0) {
        note_failure(self, request, status);
        set_aside(self, request, status, 0);
    }
}

void
store_start(struct store *self, struct store_request *request)
{
    request->tries = 0;
    request->has_been_refused = request->is_awaited = false;
    request->bytes = 0;
    self->under_way++;
    if (request->not_before > clock_now())
        set_aside(self, request, TRY_AGAIN, request->not_before);
    else
        try_now(self, request);
}

/* Takes out `wanted`, or if that is NULL any request, that has ended. Begins the tries that are due. */
static struct store_request *
look_at_pausing(struct store *self, const struct store_request *wanted, uint64_t *look_again_at)
{
    for (struct store_request **link = &self->pausing, *request; (request = *link);) {
        if (request->status != TRY_AGAIN && (wanted ? request == wanted : !request->is_awaited)) {
            *link = request->next;
            self->under_way--;
            return request;
        }
        if (request->status == TRY_AGAIN && request->retry_at <= clock_now()) {
            *link = request->next;
            try_now(self, request);
            continue;
        }
        if (request->status == TRY_AGAIN)
            *look_again_at = min_u64(*look_again_at, request->retry_at);
        link = &request->next;
    }
    return NULL;
}

static struct store_request *
await_end(struct store *self, const struct store_request *wanted, uint64_t deadline)
{
    while (self->under_way > 0) {
        uint64_t until = deadline;
        struct store_request *ended = look_at_pausing(self, wanted, &until);
        struct http_exchange *exchange = ended ? NULL : http_next(self->http, until);

        if (exchange)
            end_try(self,
                    (struct store_request *) ((char *) exchange - offsetof(struct store_request, exchange)));
        else if (ended || until == deadline)
            return ended;
    }
    return NULL;
}

struct store_request *
store_next(struct store *self, uint64_t deadline)
{
    return await_end(self, NULL, deadline);
}

void
store_abandon(struct store *self, struct store_request *request)
{
    struct store_request **link = &self->pausing;

    while (*link && *link != request)
        link = &(*link)->next;
    if (!*link) {
        http_abandon(self->http, &request->exchange);
    } else {
        *link = request->next;
        if (request->status == 0 && request->exchange.allocated) {
            free(request->into);
            request->into = NULL;
        }
    }
    self->under_way--;
}

int
store_result(const struct store_request *request)
{
    if (request->status < 0)
        error_format("%s", request->message);
    return request->status;
}

void
store_start_awaited(struct store *self, struct store_request *request)
{
    store_start(self, request);
    request->is_awaited = true;
}

int
store_await(struct store *self, struct store_request *request)
{
    while (!await_end(self, request, self->meanwhile ? clock_after_ms(MEANWHILE_MS) : NO_DEADLINE)) {
        int status = self->meanwhile ? self->meanwhile(self->arg) : 0;

        if (status < 0) {
            store_abandon(self, request);
            return status;
        }
    }
    return store_result(request);
}

int
store_do(struct store *self, struct store_request *request)
{
    store_start_awaited(self, request);
    return store_await(self, request);
}
